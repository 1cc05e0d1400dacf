"""The host's end of worker/core/rpc.py, and the one place that tells the code's fault from our own."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ci_eval.sandbox.base import Ending, Job, WorkerError, WorkerLost

T = TypeVar("T")

_START_SECONDS = 600


class CodeFault(WorkerError):
    """A worker was killed while it ran untrusted code. `JobPool.run` raises this only if it happens twice."""


class WorkerClient:
    """For one thread. After an error, the worker's job is fit only to be closed."""

    def __init__(
        self,
        job: Job,
        module: str,
        *,
        python: str = "python3",
        env: Mapping[str, str] | None = None,
        opening: Mapping[str, Any] | None = None,
    ) -> None:
        self.cpu_seconds = 0.0  # of the worker and its ended children, as of the last answer
        self.on_progress: Callable[[str], None] = lambda done: None
        self._module = module
        self._channel = job.spawn(module, python=python, env=env)
        self._exchange("open", _START_SECONDS, opening or {})

    def call(self, op: str, returns: type[T], seconds: float, /, **arguments: Any) -> T:
        """Raises `CodeFault`, or another `SandboxError` if the fault is ours.

        The worker keeps the code's time limits. `seconds` only ends a worker that has itself stopped answering.
        """
        try:
            value: T = _adapter(returns).validate_python(self._exchange(op, seconds, arguments))  # type: ignore[arg-type]
        except WorkerLost as lost:
            if not lost.was_killed:
                raise
            deed = "killed the process that ran it" if lost.ending is Ending.EXITED else f"ran {lost.ending}"
            raise CodeFault(f"it {deed}", lost.log) from lost
        except ValidationError as error:
            raise WorkerError(f"the worker {self._module} answered `{op}` wrongly", str(error)) from error
        return value

    def close(self) -> None:
        self._channel.close()

    def _exchange(self, op: str, seconds: float, arguments: Mapping[str, Any]) -> Any:
        self._channel.send({"op": op, "arguments": arguments})
        deadline = time.monotonic() + seconds
        answer = self._channel.receive(seconds)
        while "progress" in answer:
            self.on_progress(answer["progress"])
            answer = self._channel.receive(max(1.0, deadline - time.monotonic()))
        if trace := answer.get("traceback"):
            raise WorkerError(f"the worker {self._module} failed at `{op}`: {trace.strip().splitlines()[-1]}", trace)
        self.cpu_seconds = answer["cpu_seconds"]
        return answer["value"]


@functools.cache
def _adapter(returns: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returns)
