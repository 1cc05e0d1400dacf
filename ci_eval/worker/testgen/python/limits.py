"""Keeps endless loops, crashes and memory hogs away from the warm worker.

Limits are in CPU time, so that a busy machine changes no verdict.
"""

from __future__ import annotations

import base64
import contextvars
import os
import pickle
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from ...core.supervise import run_child, write_all

T = TypeVar("T")

_EXTRA_MEMORY = 2**30
# Code that waits uses no CPU, so the wall clock is the backstop.
_WAIT_SECONDS = 15
_SILENCE_SECONDS = 900
_END = b"."
_armed = False
_hard_stop = 0


class TimedOut(BaseException):
    """Not an `Exception`, so that the code under test is unlikely to swallow it."""


def attempt(action: Callable[[], object], seconds: float, *, wall_seconds: float | None = None) -> BaseException | None:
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
            signal.setitimer(signal.ITIMER_REAL, wall_seconds or _WAIT_SECONDS + 10 * seconds, 1)
            contextvars.copy_context().run(action)  # what it sets there ends with it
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
    with run_child(partial(_send_each, produce), _SILENCE_SECONDS) as child:
        for line in child.lines():
            if line == _END:
                return
            yield pickle.loads(base64.b64decode(line))
            child.allow(_SILENCE_SECONDS)


def in_child(compute: Callable[[], T]) -> T | None:
    """The result of `compute` in a fork; None if the fork dies."""
    results = list(from_child(lambda: [compute()]))
    return results[0] if results else None


@contextmanager
def unconfined() -> Iterator[None]:
    """Without a child's limit on memory, which is meant for one test."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    _lower(resource.RLIMIT_DATA, hard)
    try:
        yield
    finally:
        _lower(resource.RLIMIT_DATA, soft)


def _send_each(produce: Callable[[], Iterable[Any]], results: int) -> None:
    global _hard_stop
    _hard_stop, me = 0, os.getpid()
    _confine()
    for item in produce():
        if os.getpid() != me:  # the code under test forked
            return
        write_all(results, base64.b64encode(pickle.dumps(item, pickle.HIGHEST_PROTOCOL)) + b"\n")
    if os.getpid() == me:
        write_all(results, _END + b"\n")


def _confine() -> None:
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, _interrupt)
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_CPU, 24 * 3600)
    # Not on the address space, of which each thread reserves up to 128 MiB that it never uses.
    with suppress(OSError), open("/proc/self/statm") as status:
        _lower(resource.RLIMIT_DATA, int(status.read().split()[5]) * resource.getpagesize() + _EXTRA_MEMORY)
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
