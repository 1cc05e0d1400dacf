"""Runs git on a checkout that another user may own."""

from __future__ import annotations

import base64
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_eval.errors import ConfigError

# Set by hooks and by `git rebase --exec`; they would point our commands at another repository.
_LOCATING = {"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"}
_LOCATING |= {"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"}
# The key of the workflow's own token in a run's environment. It is no variable's name, so no config can ask for it.
WORKFLOW_TOKEN = "workflow token"
# A token that may read private repositories on the same GitHub. Only git on the host gets it.
SOURCE_TOKEN = "CI_EVAL_SOURCE_TOKEN"


class GitError(ConfigError):
    pass


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
    settings: Sequence[str] = (),
) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    options = [word for each in ("safe.directory=*", "core.fsmonitor=false", *settings) for word in ("-c", each)]
    try:
        done = subprocess.run(
            ["git", *options, *arguments],
            cwd=folder,
            input=stdin,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            capture_output=True,
            timeout=timeout,
        )
    except FileNotFoundError as error:
        raise GitError(f"cannot run git in {folder}: {error}; install git, and check the folder") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"`git {arguments[0]}` did not end in {timeout:g} s; check the remote") from error
    if done.returncode:
        raise GitError(f"`git {arguments[0]}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def split_paths(output: bytes) -> list[str]:
    """The fields of a command that was given `-z`."""
    return [os.fsdecode(each) for each in output.split(b"\0")[:-1]]


def credentials(server_url: str, token: str) -> dict[str, str]:
    """Variables with which git sends the token to that GitHub alone. It is then in no file and no command line."""
    if not token:
        return {}
    key = f"http.{server_url}/.extraheader"
    return {
        "GIT_CONFIG_COUNT": "2",
        # The empty value drops the header that actions/checkout may have left; GitHub refuses two.
        "GIT_CONFIG_KEY_0": key,
        "GIT_CONFIG_VALUE_0": "",
        "GIT_CONFIG_KEY_1": key,
        "GIT_CONFIG_VALUE_1": f"Authorization: Basic {basic_login(token)}",
    }


def basic_login(token: str) -> str:
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


def repository_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def resolve_commit(root: Path, ref: str) -> str:
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    except GitError as error:
        raise GitError(f"`{ref}` is not a commit in {root}; check its spelling, or fetch it first") from error
