"""The host's side of worker/toolchains/external/server.py."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import WorkerClient
from ci_eval.worker.core.changes import FileChanges, encode_changes

# The worker keeps the time limits. This only ends one that has stopped answering.
_BACKSTOP_SECONDS = 4 * 3600


def file_of(test: str) -> str:
    return test.partition(" > ")[0]


class BuildResult(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    broken: str = ""  # why no test can be said to pass
    stalled: bool = False
    passed: frozenset[str] = frozenset()
    failed: dict[str, str] = {}
    unloaded: tuple[str, ...] = ()  # the files or packages among `failed`
    costs: dict[str, float] = {}  # seconds by stage
    route: str = ""
    notes: tuple[str, ...] = ()
    learned: Any = None
    checks: tuple[str, ...] = ()  # those that passed
    log: str = ""


class Builder:
    def __init__(self, job: Job, settings: Mapping[str, Any]) -> None:
        self._worker = WorkerClient(job, "toolchains.external.server", opening={"settings": settings})
        self.close = self._worker.close

    def run(
        self,
        changes: FileChanges,
        *,
        limits: Mapping[str, float] | None = None,
        shortcuts: Mapping[str, Any] | None = None,
        learn: bool = False,
        is_edit: bool = False,
        checks: Sequence[str] | None = (),
        decisive: Sequence[str] = (),
    ) -> BuildResult:
        """Build and test with these changes. `is_edit` is for an answer that rewrites one file.

        `checks` names those of the project that must pass; None tries them all. None is needed after a `decisive` test
        has failed.
        """
        request: dict[str, Any] = {
            "limits": limits or {},
            "shortcuts": shortcuts or {},
            "learn": learn,
            "is_edit": is_edit,
        }
        request |= {"checks": checks, "decisive": decisive}
        return self._worker.call("test", BuildResult, _BACKSTOP_SECONDS, changes=encode_changes(changes), **request)
