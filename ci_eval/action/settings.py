"""The one place that reads the runner's environment. An empty input is an absent one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ci_eval.cache import DEFAULT_FOLDER
from ci_eval.config.sandboxes import SANDBOXES
from ci_eval.errors import ConfigError
from ci_eval.models.http.service import IDENTITY_TOKEN, IDENTITY_URL
from ci_eval.results import Shard

INPUTS = ("config", "github-token", "sandbox", "jobs", "max-usd", "comment", "cache", "out", "shard", "reports")
_BOOLEANS = {"": True, "true": True, "false": False}


@dataclass(frozen=True, kw_only=True)
class ActionSettings:
    config: str  # from the workspace's root
    token: str = field(repr=False)
    sandbox: str | None
    jobs: int | None
    max_usd: float | None
    comment: bool
    cache: Path
    out: Path
    shard: Shard | None
    reports: Path | None

    workspace: Path
    event_name: str
    event: dict[str, Any] = field(repr=False)
    repository: str
    sha: str
    ref: str
    actor: str
    api_url: str
    server_url: str
    run_id: str
    is_rerun: bool
    # What a run may see: no config can name the workflow's own tokens as a model's key.
    environ: Mapping[str, str] = field(repr=False)

    @property
    def run_url(self) -> str:
        return f"{self.server_url}/{self.repository}/actions/runs/{self.run_id}"


def read_settings(environ: Mapping[str, str]) -> ActionSettings:
    inputs = {name: environ.get(f"INPUT_{name.upper()}", "").strip() for name in INPUTS}
    workspace = Path(os.path.abspath(environ.get("GITHUB_WORKSPACE") or "."))
    config = Path(os.path.abspath(workspace / (inputs["config"] or "ci-eval.yml")))
    if workspace not in config.parents:
        raise _bad_input("config", inputs, "a file inside the repository, such as ci-eval.yml")
    if inputs["sandbox"] not in ("", *SANDBOXES):
        raise _bad_input("sandbox", inputs, " or ".join(SANDBOXES))
    if not re.fullmatch(r"([1-9]\d{0,4})?", inputs["jobs"], re.ASCII):
        raise _bad_input("jobs", inputs, "a number from 1 up, such as 8")
    if inputs["comment"].lower() not in _BOOLEANS:
        raise _bad_input("comment", inputs, "true or false")
    if not re.fullmatch(r"(\d{1,9}(\.\d*)?|\.\d+)?", inputs["max-usd"]):
        raise _bad_input("max-usd", inputs, "US dollars, such as 5.00")
    if inputs["shard"] and inputs["reports"]:
        raise ConfigError("the inputs `shard` and `reports` are both set; give `reports` only to the job that merges")
    return ActionSettings(
        config=config.relative_to(workspace).as_posix(),
        token=inputs["github-token"] or environ.get("GITHUB_TOKEN", ""),
        sandbox=inputs["sandbox"] or None,
        jobs=int(inputs["jobs"]) if inputs["jobs"] else None,
        max_usd=float(inputs["max-usd"]) if inputs["max-usd"] else None,
        comment=_BOOLEANS[inputs["comment"].lower()],
        cache=workspace / inputs["cache"] if inputs["cache"] else config.parent / DEFAULT_FOLDER,
        out=workspace / (inputs["out"] or "ci-eval-out"),
        shard=Shard.read(inputs["shard"], "the input `shard`") if inputs["shard"] else None,
        reports=workspace / inputs["reports"] if inputs["reports"] else None,
        workspace=workspace,
        event_name=_required(environ, "GITHUB_EVENT_NAME"),
        event=_event(Path(_required(environ, "GITHUB_EVENT_PATH"))),
        repository=_required(environ, "GITHUB_REPOSITORY"),
        sha=_required(environ, "GITHUB_SHA"),
        ref=environ.get("GITHUB_REF", ""),
        actor=environ.get("GITHUB_ACTOR", ""),
        api_url=(environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/"),
        server_url=(environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/"),
        run_id=environ.get("GITHUB_RUN_ID", ""),
        is_rerun=environ.get("GITHUB_RUN_ATTEMPT", "1") != "1",
        environ={
            name: value
            for name, value in environ.items()
            if name in (IDENTITY_URL, IDENTITY_TOKEN) or not name.startswith(("INPUT_", "ACTIONS_"))
        },
    )


def _bad_input(name: str, inputs: Mapping[str, str], wanted: str) -> ConfigError:
    return ConfigError(f"the input `{name}` is {inputs[name]!r}; give {wanted}")


def _required(environ: Mapping[str, str], name: str) -> str:
    if not environ.get(name):
        raise ConfigError(f"{name} is not set; outside GitHub Actions, use `ci-eval run`")
    return environ[name]


def _event(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"cannot read the event in {path} ({error}); check GITHUB_EVENT_PATH") from error
