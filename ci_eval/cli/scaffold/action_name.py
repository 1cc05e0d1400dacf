"""The name under which workflows can use this ci-eval as an action."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ci_eval.config.git import GitError, git
from ci_eval.errors import ConfigError

PLACEHOLDER = "org/ci-eval@v1"
_USES_PLACEHOLDER = re.compile(rb"uses: org/ci-eval(/pods)?@v1")
ADVICE = f"replace `{PLACEHOLDER}` with the repository and the ref that you have ci-eval from, or every job will fail"
_NAME = re.compile(r"[\w.-]+/[\w./-]+@\w[\w./-]*", re.ASCII)
_ON_GITHUB = re.compile(
    r"(?:\w+://)?(?:[^/@]*@)?github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?(?:/archive/(?:refs/\w+/)?(.+)\.(?:zip|tar\.gz))?/?"
)


def choose_action(given: str | None) -> str:
    if given is not None and not _NAME.fullmatch(given):
        raise ConfigError(f"--action is {given!r}; give OWNER/REPO@REF, such as acme/ci-eval@v1")
    with suppress(metadata.PackageNotFoundError):
        return given or installed_from(
            json.loads(metadata.distribution("ci-eval").read_text("direct_url.json") or "{}")
        )
    return given or PLACEHOLDER


def installed_from(record: dict[str, dict[str, str] | str]) -> str:
    """`record` is the installer's direct_url.json. A wheel's does not tell."""
    url, vcs = str(record.get("url", "")), record.get("vcs_info")
    ref = vcs.get("requested_revision") or vcs.get("commit_id") if isinstance(vcs, dict) else None
    if "dir_info" in record and ((folder := Path(unquote(urlsplit(url).path))) / ".git").exists():
        with suppress(GitError):
            url = git(folder, "remote", "get-url", "origin").decode().strip()
            ref = git(folder, "rev-parse", "@{upstream}").decode().strip()  # a commit that the remote has
    found = _ON_GITHUB.fullmatch(url)
    name = f"{found[1]}@{ref or found[2] or ''}" if found else ""
    return name if _NAME.fullmatch(name) else PLACEHOLDER


def unfinished_workflows(root: Path) -> list[Path]:
    paths = sorted(root.glob(".github/workflows/*.y*ml"))
    return [path for path in paths if path.is_file() and _USES_PLACEHOLDER.search(path.read_bytes())]


def for_pods(action: str) -> str:
    """The one beside it that needs no Docker."""
    return action.replace("@", "/pods@", 1)


def name_action(workflow: Path, action: str) -> None:
    def named(found: re.Match[bytes]) -> bytes:
        return f"uses: {for_pods(action) if found[1] else action}".encode()

    workflow.write_bytes(_USES_PLACEHOLDER.sub(named, workflow.read_bytes()))
