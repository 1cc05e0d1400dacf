"""Keeps endless loops, crashes and memory hogs away from the warm worker.

Limits are in CPU time, so that a busy machine changes no verdict.
"""

from __future__ import annotations

import os
import pickle
import resource
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_EXTRA_MEMORY = 2**30
# Code that waits uses no CPU, so the wall clock is the backstop.
_WAIT_SECONDS = 15
_SILENCE_SECONDS = 900
_armed = False
_hard_stop = 0


class TimedOut(BaseException):
    """Not an `Exception`, so that the code under test is unlikely to swallow it."""


class Fault(Exception):
    """Our own code failed in a child."""


def attempt(action: Callable[[], object], seconds: float) -> BaseException | None:
    """What `action` raised, if anything. Only for use in a child."""
    global _armed, _hard_stop
    # No handler runs inside a long C call, so there the kernel ends the child.
    stop = int(time.process_time() + seconds) + 3
    if stop != _hard_stop:
        _hard_stop = stop
        _lower(resource.RLIMIT_CPU, stop)
    try:
        try:
            _armed = True
            signal.setitimer(signal.ITIMER_PROF, seconds, 0.05)
            signal.setitimer(signal.ITIMER_REAL, _WAIT_SECONDS + 10 * seconds, 1)
            action()
        finally:
            _armed = False
    except BaseException as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
    return None


def from_child(produce: Callable[[], Iterable[T]]) -> Iterator[T]:
    """What `produce` yields in a fork. If the fork dies, the items simply end."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(reading)
        _serve(produce, writing)
    os.close(writing)
    try:
        while len(header := _read(reading, 8)) == 8:
            size = int.from_bytes(header, "big")
            if len(body := _read(reading, size)) < size:
                return
            kind, item = pickle.loads(body)
            if kind == "fault":
                raise Fault(item)
            if kind == "end":
                return
            yield item
    finally:
        os.close(reading)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def in_child(compute: Callable[[], T]) -> T | None:
    """The result of `compute` in a fork; None if the fork dies."""
    results = list(from_child(lambda: [compute()]))
    return results[0] if results else None


def cpu_seconds() -> float:
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _serve(produce: Callable[[], Iterable[Any]], descriptor: int) -> None:
    global _hard_stop
    me = os.getpid()
    try:
        with os.fdopen(descriptor, "wb") as pipe:

            def send(kind: str, item: Any) -> None:
                if os.getpid() != me:  # the code under test forked
                    os._exit(0)
                body = pickle.dumps((kind, item), pickle.HIGHEST_PROTOCOL)
                pipe.write(len(body).to_bytes(8, "big") + body)
                pipe.flush()

            try:
                _hard_stop = 0
                _confine()
                for item in produce():
                    send("item", item)
                send("end", None)
            except Exception:
                send("fault", traceback.format_exc())
    finally:
        os._exit(0)


def _confine() -> None:
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, _interrupt)
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_CPU, 24 * 3600)
    with suppress(OSError), open("/proc/self/statm") as status:
        _lower(resource.RLIMIT_AS, int(status.read().split()[0]) * resource.getpagesize() + _EXTRA_MEMORY)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    os.close(nowhere)
    sys.unraisablehook = lambda unraisable: None


def _lower(which: int, soft: int) -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(which, (soft, resource.getrlimit(which)[1]))


def _interrupt(number: int, frame: object) -> None:
    if _armed:
        raise TimedOut


def _read(descriptor: int, size: int) -> bytes:
    chunks = []
    while size and select.select([descriptor], [], [], _SILENCE_SECONDS)[0] and (chunk := os.read(descriptor, size)):
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)
