"""A job with a warm JVM in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import WorkerClient

T = TypeVar("T")

# Only a backstop: the JVM's own limits count steps and CPU time, so a busy jvm changes no result.
_DEADLINE_SECONDS = 1800


class JvmDied(Exception):
    """The JVM ended while it worked on a request. The next request gets a new one, on the same class."""


@dataclass(frozen=True)
class _Answer:
    cpu: float  # of the JVM that is running
    value: Any = None
    died: str = ""


class JvmClient:
    def __init__(self, job: Job) -> None:
        self._worker = WorkerClient(job, "testgen.jvm.server")
        self.cpu_seconds = 0.0

    def ask(self, op: str, **fields: Any) -> Any:
        answer = self._worker.call("ask", _Answer, _DEADLINE_SECONDS, request={"op": op, **fields})
        self.cpu_seconds = self._worker.cpu_seconds + answer.cpu
        if answer.died:
            raise JvmDied(answer.died)
        return answer.value

    def close(self) -> None:
        self._worker.close()


def ask_each(items: Sequence[T], ask: Callable[[Sequence[T]], Any], fatal: Callable[[T, JvmDied], Any]) -> list[Any]:
    """One answer for each item, even if some of them end the JVM."""
    try:
        return list(ask(items)) if items else []
    except JvmDied as died:
        if len(items) == 1:
            return [fatal(items[0], died)]
    half = len(items) // 2
    return ask_each(items[:half], ask, fatal) + ask_each(items[half:], ask, fatal)
