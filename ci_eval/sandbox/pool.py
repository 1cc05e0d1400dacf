"""Warm things that are costly to make, such as a job with its worker."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from ci_eval.errors import SandboxError


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


def close_all(things: list[T]) -> None:
    """Side by side, as removing a container is mostly waiting."""
    if things:
        with ThreadPoolExecutor(min(len(things), 64)) as threads:
            list(threads.map(lambda thing: thing.close(), things))


class Pool(Generic[T]):
    """Makes one only when none is idle, so it never holds more than were in use at once."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._idle: list[T] = []
        self._live: dict[int, T] = {}
        self._closed = False
        self._lock = threading.Lock()

    @contextmanager
    def lease(self) -> Iterator[T]:
        """One for this thread alone. If the block raises, its state is unknown, so it is discarded."""
        thing = self._take()
        try:
            yield thing
        except BaseException:
            self.discard(thing)
            raise
        with self._lock:
            if id(thing) in self._live:
                self._idle.append(thing)

    def discard(self, thing: T) -> None:
        """Close a leased one, so that it is never handed out again."""
        with self._lock:
            was_live = self._live.pop(id(thing), None) is not None
        if was_live:
            thing.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            things = list(self._live.values())
            self._live.clear()
            self._idle.clear()
        close_all(things)

    def _take(self) -> T:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            closed = self._closed
        if not closed:
            thing = self._make()
            with self._lock:
                if not self._closed:
                    self._live[id(thing)] = thing
                    return thing
            thing.close()
        raise SandboxError("the run is ending, so no job can start")
