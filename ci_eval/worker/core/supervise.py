"""Runs untrusted code in a child: under a time limit, with its results on a pipe apart from what it prints."""

from __future__ import annotations

import json
import os
import select
import signal
import time
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from .clock import Clock
from .command import Tail
from .processes import kill_descendants, oom_kills

MAX_LINE_BYTES = 48 * 2**20
_LOG_BYTES = 2**14
_IDLE_SHARE = 0.2
_CHUNK = 2**16
_CRASH = b"\0ci-eval crashed "


class ChildCrashed(Exception):
    """Our own code failed in a child. The message is its traceback."""


@contextmanager
def run_child(
    act: Callable[[int], object], seconds: float, spare: Collection[int] = (), servers: Collection[int] = ()
) -> Iterator[Child]:
    """Forks, and gives `act` the descriptor for its results. Afterwards no descendant is left but those in `spare`.

    `servers` are spared too, but they work for the child, so its clock counts them as it does the child.
    """
    child = Child(act, seconds, spare, servers)
    try:
        yield child
    finally:
        child.stop()


def report_crash(results: int) -> None:
    """In a child: makes the parent raise `ChildCrashed` for the exception that is being handled."""
    write_all(results, b"\n" + _CRASH + json.dumps(traceback.format_exc()).encode() + b"\n")


def write_all(descriptor: int, data: bytes, write: Callable[[int, memoryview], int] = os.write) -> None:
    """`write` is taken at import, as the code may replace it."""
    rest = memoryview(data)
    while rest:
        rest = rest[write(descriptor, rest) :]


class Child:
    def __init__(
        self, act: Callable[[int], object], seconds: float, spare: Collection[int] = (), servers: Collection[int] = ()
    ) -> None:
        self.status: int | None = None  # negative for a signal; None unless it ended by itself
        self.timed_out = self.flooded = False
        self.unfinished_line = bytearray()
        self._spare, self._servers = spare, servers
        self._printed = Tail(_LOG_BYTES)
        self._oom_kills = oom_kills()
        (self._results, their_results), (self._prints, their_prints) = os.pipe(), os.pipe()
        self._open = [self._results, self._prints]
        self.pid = os.fork()
        if not self.pid:
            self._act(act, their_results, their_prints)
        os.close(their_results)
        os.close(their_prints)
        self.clock = Clock(spare)
        self.allow(seconds)

    @property
    def log(self) -> str:
        """The end of what it printed."""
        return self._printed.data.decode(errors="replace")

    @property
    def ran_out_of_memory(self) -> bool:
        return self.status == -signal.SIGKILL and oom_kills() > self._oom_kills

    @property
    def stalled(self) -> bool:
        """Whether it ended in a way that may not happen again: timed out while waiting, or killed from outside."""
        was_killed = self.status in (-signal.SIGKILL, -signal.SIGTERM) and not self.ran_out_of_memory
        return was_killed or (self.timed_out and self.clock.idle_seconds > self._idle_limit)

    def allow(self, seconds: float) -> None:
        """Set the limit anew, from now. Several busy cores do not bring it on sooner than the wall clock would."""
        self._limit, self._not_before = self.clock.read() + seconds, time.monotonic() + seconds
        self._idle_limit = self.clock.idle_seconds + seconds * _IDLE_SHARE

    def lines(self) -> Iterator[bytes]:
        """Those of its results that are not empty, until it ends, times out or floods. Raises `ChildCrashed`."""
        while not (self.timed_out or self.flooded):
            # Not until the pipes close, as a stray process may hold them open.
            if self.status is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                self.status = os.waitstatus_to_exitcode(ended[1])
            chunk = self._read(0 if self.status is not None else 0.02 if self._open else 0.001)
            if not chunk and self.status is not None:
                return
            self.unfinished_line += chunk
            if b"\n" in chunk:
                *lines, self.unfinished_line = self.unfinished_line.split(b"\n")
                for line in filter(None, lines):
                    if line.startswith(_CRASH):
                        raise ChildCrashed(json.loads(line[len(_CRASH) :]))
                    yield bytes(line)
            self.flooded = len(self.unfinished_line) > MAX_LINE_BYTES
            self.timed_out = self.clock.read() > self._limit and time.monotonic() > self._not_before

    def stop(self) -> None:
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        if self.status is None:
            with suppress(OSError):  # a clean-up of all descendants may have taken it
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
        kill_descendants((*self._spare, *self._servers))
        while self._prints in self._open and select.select([self._prints], [], [], 0)[0]:
            self._read(0)
        os.close(self._results)
        os.close(self._prints)

    def _read(self, wait: float) -> bytes:
        results = b""
        for descriptor in select.select(self._open, [], [], wait)[0]:
            if not (chunk := os.read(descriptor, _CHUNK)):
                self._open.remove(descriptor)
            elif descriptor == self._results:
                results = chunk
            else:
                self._printed.add(chunk)
        return results

    def _act(self, act: Callable[[int], object], results: int, prints: int) -> None:
        leave = os._exit
        try:
            os.setsid()
            os.dup2(prints, 1)
            os.dup2(prints, 2)
            for descriptor in (prints, *self._open):
                os.close(descriptor)
            act(results)
        except Exception:
            report_crash(results)
        finally:
            leave(1)
