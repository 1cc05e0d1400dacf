"""A job with a warm JVM in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import Job, WorkerLost

T = TypeVar("T")

# Only a backstop: the JVM's own limits count steps and CPU time, so a busy machine changes no result.
_DEADLINE_SECONDS = 1800


class Died(Exception):
    """The JVM ended while it worked on a request. The next request gets a new one, on the same class."""


class Machine:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._channel = job.spawn("testgen.jvm.server")
        self.cpu_seconds = 0.0

    def ask(self, op: str, **fields: Any) -> Any:
        try:
            self._channel.send({"op": op, **fields})
            reply = self._channel.receive(_DEADLINE_SECONDS)
        except WorkerLost as lost:
            raise SandboxError(f"the JVM's job was lost: {lost}") from lost
        self.cpu_seconds = reply["cpu"]
        if "fault" in reply:
            raise SandboxError(f"the JVM could not do `{op}`: {reply['fault']}")
        if "died" in reply:
            raise Died(reply["died"])
        return reply["value"]

    def close(self) -> None:
        self._job.close()


def ask_each(items: Sequence[T], ask: Callable[[Sequence[T]], Any], fatal: Callable[[T, Died], Any]) -> list[Any]:
    """One answer for each item, even if some of them end the JVM."""
    try:
        return list(ask(items)) if items else []
    except Died as died:
        if len(items) == 1:
            return [fatal(items[0], died)]
    half = len(items) // 2
    return ask_each(items[:half], ask, fatal) + ask_each(items[half:], ask, fatal)
