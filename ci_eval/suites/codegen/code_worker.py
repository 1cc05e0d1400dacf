"""The host's end of worker/codegen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ci_eval.config import strict_json
from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import WorkerClient
from ci_eval.suites.codegen.stored_input import StoredInput

# The worker keeps the code's limit, by a clock that a busy machine slows. After this it is taken for dead.
_SLOWDOWN, _LOADING_AND_CLEAN_UP_SECONDS = 10, 600


@dataclass(frozen=True)
class CodeResult:
    value: Any = None
    error: str = ""  # why there is no value
    log: str = ""
    timed_out: bool = False
    stalled: bool = False


@dataclass(frozen=True)
class _Ended:
    log: str
    report: str = ""  # JSON from the code's own process, so it may be anything
    problem: str = ""  # why there is no report
    timed_out: bool = False
    stalled: bool = False
    dirty: bool = False  # the job's files could not be put back


class CodeWorker(WorkerClient):
    def __init__(self, job: Job, *, limits: Mapping[str, Any], **how: Any) -> None:
        super().__init__(job, **how)
        self.is_dirty = False
        self._job, self._limits = job, limits
        self._stored: set[str] = set()

    def has_program(self, name: str) -> bool:
        return self._job.run(["sh", "-c", 'command -v "$0"', name], timeout=60).status == 0

    def run(self, request: Mapping[str, Any]) -> CodeResult:
        if self.is_dirty:
            return CodeResult(error="the job's files could not be put back")
        for value in request.values():
            if isinstance(value, StoredInput) and value not in self._stored:
                self._job.put({f"{self._job.scratch}/{value}": value.data})
                self._stored.add(value)
        arguments = {**request, **self._limits}
        seconds = _SLOWDOWN * self._limits["timeout"] + _LOADING_AND_CLEAN_UP_SECONDS
        ended = self.call(arguments.pop("op", "run"), _Ended, seconds, **arguments)
        self.is_dirty = ended.dirty
        return _read(ended)


def _read(ended: _Ended) -> CodeResult:
    if ended.problem:
        return CodeResult(error=ended.problem, log=ended.log, timed_out=ended.timed_out, stalled=ended.stalled)
    try:
        report = strict_json.parse(ended.report)
        if "error" in report:
            return CodeResult(error=str(report["error"])[:1000] or "it failed", log=ended.log)
        return CodeResult(value=strict_json.parse(report["value"]), log=ended.log)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        return CodeResult(error=f"what it returned cannot be read: {error}", log=ended.log)
