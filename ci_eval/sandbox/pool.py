"""The one way to a job: it sets recipes up, keeps to `--jobs`, and keeps jobs warm for the next user."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar, cast

from ci_eval.budget import Budget
from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Environment, Job, Recipe, Sandbox
from ci_eval.sandbox.lost_jobs import again_if_lost
from ci_eval.sandbox.remarks import Remarks
from ci_eval.sandbox.worker_client import CodeFault

# Cases come in shuffled order, so with too few idle jobs most would pay for a cold start.
SPARE_JOBS = 16
# A pod takes about this long to start, so one that was used more recently is not given up for another.
POD_SECONDS = 3.0


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)
R = TypeVar("R")


@dataclass(eq=False)
class _WarmJob:
    key: object
    job: Job
    session: Closable
    used: float = 0

    def close(self) -> None:
        self.job.close()
        self.session.close()


class JobPool:
    """Safe to share between threads. Its jobs end with the sandbox."""

    def __init__(self, sandbox: Sandbox, budget: Budget, size: int, announce: Callable[[str], None]) -> None:
        self._sandbox, self._budget, self._size, self._announce = sandbox, budget, size, announce
        self._slots = threading.Semaphore(size)
        self._lock = threading.Condition()
        self._busy: Counter[object] = Counter()
        if sandbox.cluster_share:
            sandbox.cluster_share.on_full = lambda: self.close_idle(POD_SECONDS)
        self._idle: list[_WarmJob] = []  # the longest unused first
        self._dirty: set[int] = set()
        self._prepared: dict[Recipe, Environment | SetupError] = {}
        self._set_up_starts: dict[Recipe, float] = {}  # of those that are running
        self._remarks: dict[Recipe, Remarks] = {}
        self._preparing: defaultdict[Recipe, threading.Lock] = defaultdict(threading.Lock)

    @contextmanager
    def lease(self, recipe: Recipe, start: Callable[[Job], T], *, reuse: bool = True) -> Iterator[T]:
        """A session for this thread alone: one that the same `start` made earlier, or else one in a new job.

        If the block raises, the job's state is unknown, so it is closed.
        """
        with self._slots, self._place((recipe, start) if reuse else None) as idle:
            warm = idle or self._start(recipe, start)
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
        with suppress(CodeFault):
            return self.use(recipe, start, work)
        return self.use(recipe, start, work)

    def use(self, recipe: Recipe, start: Callable[[Job], T], work: Callable[[T], R], *, reuse: bool = True) -> R:
        """In a lease, and in another if the cluster takes the job away."""

        def attempt() -> R:
            with self.lease(recipe, start, reuse=reuse) as session:
                return work(session)

        return self.again_if_lost(attempt)

    def again_if_lost(self, work: Callable[[], R]) -> R:
        """For work that takes its own leases."""
        return again_if_lost(work, self._announce)

    def discard(self, session: Closable) -> None:
        """Close its job when the lease ends."""
        self._dirty.add(id(session))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside a lease that needs a second job: lets that run meanwhile."""
        self._slots.release()
        try:
            yield
        finally:
            self._slots.acquire()

    def waiting(self) -> AbstractContextManager[None]:
        """Inside a lease whose job waits for a model: lets another have its cores. A pod keeps its place."""
        return nullcontext() if self._sandbox.cluster_share else self.paused()

    def prepare(self, recipe: Recipe) -> None:
        """Set up now, so that a failure comes before any money is spent. One that failed is tried again."""
        with self._lock:
            preparing = self._preparing[recipe]
        with preparing:
            if isinstance(self._prepared.get(recipe), SetupError):
                del self._prepared[recipe]
            elif recipe in self._prepared:
                return
        with self._slots, self._place(None):
            self._environment(recipe)

    @property
    def seconds_setting_up(self) -> float:
        """How long the oldest running set-up has taken so far."""
        now = time.monotonic()
        return now - min(self._set_up_starts.copy().values(), default=now)

    def remarks(self, recipe: Recipe) -> Remarks:
        """What its set-up had to say. Known once it has had a job."""
        return self._remarks.get(recipe, Remarks())

    def close_idle(self, seconds: float = 0) -> None:
        """Those that have not been used for that long."""
        with self._lock:
            count = sum(time.monotonic() - each.used >= seconds for each in self._idle)
            idle, self._idle = self._idle[:count], self._idle[count:]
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

    @contextmanager
    def _place(self, key: object) -> Iterator[_WarmJob | None]:
        """An idle job with this key, or else room for a new one."""
        self._budget.check()
        with self._lock:
            while not (warm := self._find_idle(key)) and self._is_worth_waiting(key):
                self._lock.wait(POD_SECONDS / 10)
            surplus = self._idle[0] if not warm and self._is_full() else None
            if taken := warm or surplus:
                self._idle.remove(taken)
            self._busy[key] += 1
        try:
            if surplus:
                surplus.close()
            yield warm
        finally:
            with self._lock:
                self._busy -= Counter([key])
                self._lock.notify_all()

    def _find_idle(self, key: object) -> _WarmJob | None:
        return next((each for each in reversed(self._idle) if each.key == key), None)

    def _is_full(self) -> bool:
        """Whether an idle pod must go before another starts."""
        return bool(self._sandbox.cluster_share and self._idle) and self._busy.total() + len(self._idle) >= self._size

    def _is_worth_waiting(self, key: object) -> bool:
        """For a busy pod with this key, in place of giving up one that may soon be wanted."""
        is_coming = key is not None and self._busy[key] > 0
        return is_coming and self._is_full() and time.monotonic() - self._idle[0].used < POD_SECONDS

    def _give_back(self, warm: _WarmJob, is_sound: bool) -> None:
        surplus: _WarmJob | None = warm
        with self._lock:
            if is_sound and id(warm.session) not in self._dirty:
                warm.used = time.monotonic()
                self._idle.append(warm)
                surplus = self._idle.pop(0) if len(self._idle) > self._size + SPARE_JOBS else None
            self._dirty.discard(id(warm.session))
        if surplus:
            surplus.close()
