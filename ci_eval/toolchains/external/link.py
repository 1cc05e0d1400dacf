"""The host's side of worker/toolchains/external/server.py."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import Channel, Ending, Job, WorkerLost
from ci_eval.toolchains.base import Project

# The worker keeps the time limits. This only ends one that has stopped answering.
_BACKSTOP_SECONDS = 4 * 3600


class BuildResult(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    broken: str = ""  # why no test can be said to pass
    passed: frozenset[str] = frozenset()
    failed: dict[str, str] = {}
    costs: dict[str, float] = {}  # seconds by stage
    route: str = ""
    notes: tuple[str, ...] = ()
    learned: Any = None
    log: str = ""


class Link:
    def __init__(self, job: Job, project: Project, settings: Mapping[str, Any]) -> None:
        self._job = job
        self._project = project
        self._settings = {**settings, "build": project.options.build}
        self._channel: Channel | None = None
        self._touched: set[str] = set()

    def run(
        self,
        files: Mapping[str, bytes],
        *,
        limits: Mapping[str, float] | None = None,
        shortcuts: Mapping[str, Any] | None = None,
        learn: bool = False,
        is_answer: bool = False,
    ) -> BuildResult:
        """Build and test with these files replaced."""
        request: dict[str, Any] = {"files": _encode(files), "limits": limits or {}, "shortcuts": shortcuts or {}}
        request |= {"learn": learn, "is_answer": is_answer}
        try:
            if self._channel is None:
                intact = {path: self._project.contents[path] for path in self._touched}
                request["settings"] = {**self._settings, "intact": _encode(intact)}
                self._channel = self._job.spawn("toolchains.external.server")
            self._touched.update(files)
            self._channel.send(request)
            reply = self._channel.receive(_BACKSTOP_SECONDS)
        except WorkerLost as lost:
            self.close()
            if lost.ending is Ending.TIMED_OUT or lost.raised:
                raise SandboxError(f"the worker that tests {self._project.name} failed: {lost}") from lost
            how = "killed the process that runs them" if lost.ending is Ending.EXITED else f"ran {lost.ending}"
            return BuildResult(broken=f"the tests {how}", route="whole suite", log=lost.log)
        if "fault" in reply:
            raise SandboxError(f"cannot put the files of {self._project.name} back: {reply['fault']}")
        return BuildResult.model_validate(reply)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None


def _encode(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: base64.b64encode(data).decode() for path, data in files.items()}
