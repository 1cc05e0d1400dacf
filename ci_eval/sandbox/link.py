"""The host's end of the stream to a job's init process, shared by the threads that use the job."""

from __future__ import annotations

import copy
import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Protocol

from ci_eval.errors import SandboxError
from ci_eval.worker.core.channel import MAX_MESSAGE_BYTES
from ci_eval.worker.core.frames import Frame, Unpacker, pack

MAX_UNREAD_BYTES = 2 * MAX_MESSAGE_BYTES
# After a write has failed, the reader may still learn why.
_CAUSE_SECONDS = 10


class Transport(Protocol):
    """An init process's stdin and stdout. Both raise `OSError` when they break."""

    def write(self, data: bytes) -> None: ...

    def read(self) -> Iterator[bytes]:
        """Chunks, until the init process is gone. It may then raise a `SandboxError` that says why."""

    def last_words(self) -> str:
        """The end of the init process's own stderr."""

    def close(self) -> None:
        """End the init process and remove all that it had. Called once."""


class Inbox:
    """The answers to one request."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.frames: deque[Frame] = deque()
        self.unread = 0
        self.flooded = False
        self.changed = threading.Condition()


class Link:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._numbers = itertools.count()
        self._inboxes: dict[int, Inbox] = {}
        self._writing = threading.Lock()
        self._closing = threading.Lock()
        self._closed = False
        self._fault: SandboxError | None = None
        self.greeting = self.open()
        self._reader = threading.Thread(target=self._deliver, name="ci-eval-job", daemon=True)
        self._reader.start()

    def open(self) -> Inbox:
        inbox = Inbox(next(self._numbers))
        self._inboxes[inbox.number] = inbox
        return inbox

    def forget(self, inbox: Inbox) -> None:
        self._inboxes.pop(inbox.number, None)

    def send(self, inbox: Inbox, operation: str, body: bytes = b"", **fields: Any) -> None:
        frame = pack({"id": inbox.number, "op": operation, **fields}, body)
        with self._writing:
            if not self._fault:
                try:
                    self._transport.write(frame)
                except (OSError, ValueError):
                    self._reader.join(_CAUSE_SECONDS)
                    self._lose()
        if self._fault:
            raise copy.copy(self._fault)

    def receive(self, inbox: Inbox, timeout: float) -> Frame | None:
        """None if nothing came in time."""
        deadline = time.monotonic() + timeout
        with inbox.changed:
            while not inbox.frames:
                if self._fault:
                    raise copy.copy(self._fault)
                if (left := deadline - time.monotonic()) <= 0:
                    return None
                inbox.changed.wait(min(left, 3600))
            header, body = inbox.frames[0]
            if header.get("more"):  # the last frame stays, for every thread that waits
                inbox.frames.popleft()
                inbox.unread -= len(body)
        if "error" in header:
            raise SandboxError(f"the job could not do what was asked of it: {header['error']}")
        return header, body

    def expect(self, inbox: Inbox, timeout: float) -> Frame:
        """For answers that a sound init process always gives."""
        frame = self.receive(inbox, timeout)
        if frame is None:
            fault = SandboxError(
                f"the job gave no answer for {timeout:.0f} s; check that the machine is not overloaded"
            )
            self._fail(fault)
            self.close()
            raise fault
        return frame

    def close(self) -> None:
        self._fail(SandboxError("the job was closed, as the run is ending"))
        with self._closing:
            if not self._closed:
                self._closed = True
                self._transport.close()

    def _deliver(self) -> None:
        unpacker = Unpacker()
        try:
            with suppress(OSError, ValueError):
                for chunk in self._transport.read():
                    for header, body in unpacker.feed(chunk):
                        self._file(header, body)
        except SandboxError as cause:
            self._fail(cause)
        finally:
            self._lose()

    def _file(self, header: dict[str, Any], body: bytes) -> None:
        if (inbox := self._inboxes.get(header["id"])) is None:
            return
        with inbox.changed:
            if header.get("more") and (inbox.flooded or inbox.unread > MAX_UNREAD_BYTES):
                inbox.flooded = True
                return
            inbox.frames.append((header, body))
            inbox.unread += len(body)
            inbox.changed.notify_all()

    def _lose(self) -> None:
        words = self._transport.last_words().strip()
        message = "the job ended from outside (it was killed, or its engine stopped); run again"
        self._fail(SandboxError(message + (words and f"\n{words}")))

    def _fail(self, fault: SandboxError) -> None:
        self._fault = self._fault or fault
        for inbox in list(self._inboxes.values()):
            with inbox.changed:
                inbox.changed.notify_all()
