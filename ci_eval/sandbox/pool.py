"""The one way to a job: it sets recipes up, keeps to `--jobs`, and keeps jobs warm for the next user."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar, cast

from ci_eval.budget import Budget
from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Environment, Job, Recipe, Sandbox
from ci_eval.sandbox.remarks import Remarks
from ci_eval.sandbox.worker_client import CodeFault

# Cases come in shuffled order, so with too few idle jobs most would pay for a cold start.
SPARE_JOBS = 16


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)
R = TypeVar("R")


@dataclass(eq=False)
class _WarmJob:
    key: object
    job: Job
    session: Closable

    def close(self) -> None:
        self.job.close()
        self.session.close()


class JobPool:
    """Safe to share between threads. Its jobs end with the sandbox."""

    def __init__(self, sandbox: Sandbox, budget: Budget, size: int, announce: Callable[[str], None]) -> None:
        self._sandbox, self._budget, self._size, self._announce = sandbox, budget, size, announce
        self._slots = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[_WarmJob] = []  # the longest unused first
        self._spoilt: set[int] = set()
        self._prepared: dict[Recipe, Environment | SetupError] = {}
        self._set_up_starts: dict[Recipe, float] = {}  # of those that are running
        self._remarks: dict[Recipe, Remarks] = {}
        self._preparing: defaultdict[Recipe, threading.Lock] = defaultdict(threading.Lock)

    @contextmanager
    def lease(self, recipe: Recipe, start: Callable[[Job], T], *, reuse: bool = True) -> Iterator[T]:
        """A session for this thread alone: one that the same `start` made earlier, or else one in a new job.

        If the block raises, the job's state is unknown, so it is closed.
        """
        with self._slots:
            self._budget.check()
            warm = (reuse and self._take((recipe, start))) or self._start(recipe, start)
            is_sound = False
            try:
                yield cast(T, warm.session)
                is_sound = reuse
            except SetupError as error:
                self.remarks(recipe).put_first(error)
                raise
            finally:
                self._give_back(warm, is_sound)

    def run(self, recipe: Recipe, start: Callable[[Job], T], work: Callable[[T], R]) -> R:
        """The machine too can kill a worker, so the code is blamed only if it does so again in another job."""
        with suppress(CodeFault), self.lease(recipe, start) as session:
            return work(session)
        with self.lease(recipe, start) as session:
            return work(session)

    def discard(self, session: Closable) -> None:
        """Close its job when the lease ends."""
        self._spoilt.add(id(session))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside a lease whose job is idle for a while, as when a model is asked: lets another job run meanwhile."""
        self._slots.release()
        try:
            yield
        finally:
            self._slots.acquire()

    def prepare(self, recipe: Recipe) -> None:
        """Set up now, so that a failure comes before any money is spent. One that failed is tried again."""
        with self._lock:
            preparing = self._preparing[recipe]
        with preparing:
            if isinstance(self._prepared.get(recipe), SetupError):
                del self._prepared[recipe]
        with self._slots:
            self._environment(recipe)

    @property
    def seconds_setting_up(self) -> float:
        """How long the oldest running set-up has taken so far."""
        now = time.monotonic()
        return now - min(self._set_up_starts.copy().values(), default=now)

    def remarks(self, recipe: Recipe) -> Remarks:
        """What its set-up had to say. Known once it has had a job."""
        return self._remarks.get(recipe, Remarks())

    def close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for warm in idle:
            warm.close()

    def _environment(self, recipe: Recipe) -> Environment:
        with self._lock:
            preparing = self._preparing[recipe]
        with preparing:
            if recipe not in self._prepared:
                is_second = any(each.name == recipe.name for each in tuple(self._prepared))
                self._announce(f"Setting up {'another environment for ' * is_second}{recipe.name}")
                self._set_up_starts[recipe] = time.monotonic()
                try:
                    self._prepared[recipe] = self._sandbox.prepare(recipe)
                except SetupError as error:
                    self._prepared[recipe] = error  # or every case would try again
                finally:
                    del self._set_up_starts[recipe]
            prepared = self._prepared[recipe]
        if isinstance(prepared, SetupError):
            raise SetupError(str(prepared), prepared.log)
        return prepared

    def _start(self, recipe: Recipe, start: Callable[[Job], Closable]) -> _WarmJob:
        job = self._sandbox.start(self._environment(recipe))
        try:
            if recipe.commands and recipe not in self._remarks:
                self._remarks[recipe] = Remarks.read(job, recipe.name)
            return _WarmJob((recipe, start), job, start(job))
        except BaseException as error:
            job.close()
            if isinstance(error, SetupError):
                self.remarks(recipe).put_first(error)
            raise

    def _take(self, key: object) -> _WarmJob | None:
        with self._lock:
            warm = next((each for each in reversed(self._idle) if each.key == key), None)
            if warm:
                self._idle.remove(warm)
            return warm

    def _give_back(self, warm: _WarmJob, is_sound: bool) -> None:
        surplus: _WarmJob | None = warm
        with self._lock:
            if is_sound and id(warm.session) not in self._spoilt:
                self._idle.append(warm)
                surplus = self._idle.pop(0) if len(self._idle) > self._size + SPARE_JOBS else None
            self._spoilt.discard(id(warm.session))
        if surplus:
            surplus.close()
