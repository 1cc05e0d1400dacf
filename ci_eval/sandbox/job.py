"""A job, whichever sandbox holds it: every operation is a message to its init process."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ci_eval.config.tree import File
from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import WORKER_PACKAGE, Completed, Ending, JobOutOfMemory, WorkerLost
from ci_eval.sandbox.layout import LIFETIME_SECONDS, Layout
from ci_eval.sandbox.link import Inbox, Link, Transport
from ci_eval.worker.core.channel import MAX_MESSAGE_BYTES, encode
from ci_eval.worker.core.frames import Frame

# The init process enforces each deadline. This much later, the init process itself is taken for dead.
GRACE_SECONDS = 120
_BATCH_BYTES = 2**20
_LOG_BYTES = 2**16
_PLACEHOLDER = re.compile(r"\$\{(CI_EVAL_ROOT|CI_EVAL_SCRATCH|HOME|PATH|JAVA_HOME)\}")
# The project's folder comes off the import path, or its modules could stand in for the standard library's.
_START_WORKER = (
    "import sys; sys.path[:] = filter(None, sys.path); import importlib; "
    f"from {WORKER_PACKAGE}.core import channel; channel.connect(); "
    f"importlib.import_module('{WORKER_PACKAGE}.' + sys.argv.pop()).main()"
)


class LinkedJob:
    def __init__(self, transport: Transport, layout: Layout, on_close: Callable[[LinkedJob], None]) -> None:
        self.layout = layout
        self.root = layout.root
        self.scratch = layout.scratch
        self.tools = layout.tools
        self.transport = transport
        self._link = Link(transport)
        self._on_close = on_close
        self._env: dict[str, str] = {}

    def greet(self, env: Mapping[str, str]) -> None:
        """Wait for the init process, which tells the variables that its image sets."""
        header, _ = self._link.expect(self._link.greeting, GRACE_SECONDS)
        self._env = header["env"] | self.layout.variables()
        # Maven's images leave this for their entry point to unset, and Maven's wrapper would take it for arguments.
        self._env.pop("MAVEN_CONFIG", None)
        self._env = self._with(env)

    def add_defaults(self, env: Mapping[str, str]) -> None:
        self._env = {**env, **self._env}

    def put(self, files: Mapping[str, bytes], *, executable: bool = False) -> None:
        self.put_files(File(path, data, executable) for path, data in files.items())

    def put_files(self, files: Iterable[File]) -> None:
        entries: list[tuple[str, int, str]] = []
        body = bytearray()
        for file in files:
            kind = "link" if file.is_link else "program" if file.executable else "file"
            entries.append((file.path, len(file.data), kind))
            body += file.data
            if len(body) >= _BATCH_BYTES:
                self._ask("put", 0, bytes(body), entries=entries)
                entries, body = [], bytearray()
        if entries:
            self._ask("put", 0, bytes(body), entries=entries)

    def get(self, path: str, *, max_bytes: int = 16 * 2**20) -> bytes | None:
        header, body = self._ask("get", 0, b"", path=path, max_bytes=max_bytes)
        return body if header["found"] else None

    def run(
        self,
        command: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        max_output: int = 2**20,
        on_output: Callable[[bytes, int], None] | None = None,
    ) -> Completed:
        """`on_output` gets what it prints as that comes, with 1 for stdout or 2 for stderr."""
        request = self._describe(command, env, timeout, max_output) | {"is_followed": bool(on_output)}
        started = time.monotonic()
        try:
            header, body = self._ask("run", timeout, stdin, on_output, **request)
        except JobOutOfMemory:
            header = {"ending": Ending.OUT_OF_MEMORY, "status": None, "stdout_bytes": 0, "truncated": True}
            header, body = header | {"seconds": time.monotonic() - started}, b""
        return Completed(
            ending=Ending(header["ending"]),
            status=header["status"],
            stdout=body[: header["stdout_bytes"]],
            stderr=body[header["stdout_bytes"] :],
            truncated=header["truncated"],
            seconds=header["seconds"],
        )

    def spawn(self, module: str, *, python: str = "python3", env: Mapping[str, str] | None = None) -> WorkerChannel:
        inbox = self._link.open()
        command = [python, "-c", _START_WORKER, module]
        self._link.send(inbox, "spawn", **self._describe(command, env, LIFETIME_SECONDS, _LOG_BYTES))
        return WorkerChannel(self._link, inbox)

    def close(self) -> None:
        self._link.close()
        self._on_close(self)

    def _ask(
        self,
        operation: str,
        seconds: float,
        body: bytes,
        on_more: Callable[[bytes, int], None] | None = None,
        **fields: Any,
    ) -> Frame:
        inbox = self._link.open()
        try:
            self._link.send(inbox, operation, body, **fields)
            while (frame := self._link.expect(inbox, seconds + GRACE_SECONDS))[0].get("more") and on_more:
                on_more(frame[1], frame[0]["stream"])
            return frame
        finally:
            self._link.forget(inbox)

    def _with(self, env: Mapping[str, str]) -> dict[str, str]:
        def expand(value: str) -> str:
            return _PLACEHOLDER.sub(lambda match: self._env.get(match[1], ""), value)

        return self._env | {name: expand(value) for name, value in env.items()}

    def _describe(
        self, command: Sequence[str], env: Mapping[str, str] | None, timeout: float, max_output: int
    ) -> dict[str, Any]:
        variables = self._with(env or {})
        variables["PYTHONPATH"] = ":".join(filter(None, (variables.get("PYTHONPATH"), self.layout.library)))
        return {"command": list(command), "env": variables, "timeout": timeout, "max_output": max_output}


class WorkerChannel:
    def __init__(self, link: Link, inbox: Inbox) -> None:
        self._link = link
        self._inbox = inbox
        self._pending = bytearray()
        self._lost: tuple[Ending, int | None, str] | None = None

    def send(self, message: Mapping[str, Any]) -> None:
        self._link.send(self._inbox, "send", encode(message))

    def receive(self, timeout: float) -> dict[str, Any]:
        try:
            return self._receive(timeout)
        except JobOutOfMemory as error:
            raise WorkerLost(Ending.OUT_OF_MEMORY, None, str(error)) from error

    def _receive(self, timeout: float) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        searched = 0
        while not self._lost:
            if (end := self._pending.find(b"\n", searched)) >= 0:
                line = self._pending[:end]
                del self._pending[: end + 1]
                with suppress(ValueError, RecursionError):
                    if isinstance(message := json.loads(line), dict):
                        return message
                self._end(Ending.EXITED, "\nits stream was garbled")
            elif (searched := len(self._pending)) > MAX_MESSAGE_BYTES or self._inbox.flooded:
                self._end(Ending.EXITED, "\nit flooded its stream")
            elif (frame := self._link.receive(self._inbox, deadline - time.monotonic())) is None:
                self._end(Ending.TIMED_OUT)
            elif frame[0].get("more"):
                self._pending += frame[1]
            else:
                self._record(frame, "")
        assert self._lost
        raise WorkerLost(*self._lost)

    def close(self) -> None:
        if not self._lost:
            with suppress(SandboxError):
                self._end(Ending.EXITED)

    def _end(self, ending: Ending, remark: str = "") -> None:
        self._link.send(self._inbox, "kill", ending=ending)
        while (frame := self._link.expect(self._inbox, GRACE_SECONDS))[0].get("more"):
            pass
        self._record(frame, remark)

    def _record(self, frame: Frame, remark: str) -> None:
        header, log = frame
        status = f"\nits exit status was {header['status']}" if header["status"] else ""
        self._lost = Ending(header["ending"]), header["status"], log.decode(errors="replace") + status + remark
        self._pending = bytearray()
        self._link.forget(self._inbox)
