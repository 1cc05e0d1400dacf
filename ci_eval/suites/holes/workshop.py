"""Warm sessions for any number of repositories, with a bound on the jobs that are alive."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ci_eval.context import RunContext
from ci_eval.sandbox.base import Job
from ci_eval.sandbox.pool import close_all
from ci_eval.toolchains.base import CRASH, Judgement, Session

# Cases come in shuffled order, so with too few idle jobs most holes would pay for a cold start.
SPARE_JOBS = 16


@dataclass(frozen=True)
class Station:
    owner: str
    job: Job
    session: Session

    def close(self) -> None:
        try:
            self.session.close()
        finally:
            self.job.close()


class Workshop:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._idle: list[Station] = []  # the longest unused first
        self._lock = threading.Lock()
        self._closed = False

    def judge(
        self, owner: str, start: Callable[[], Station], use: Callable[[Session], Judgement]
    ) -> tuple[Judgement, float]:
        """With the seconds that `use` took. It holds a slot, and a job that may be spoilt is not used again."""
        with self._context.slots:
            self._context.budget.check()
            with self._lock:
                station = next((each for each in reversed(self._idle) if each.owner == owner), None)
                if station:
                    self._idle.remove(station)
            station = station or start()
            started, judgement = time.monotonic(), None
            try:
                judgement = use(station.session)
                return judgement, time.monotonic() - started
            finally:
                if judgement and judgement.route != CRASH:
                    self.keep(station)
                else:
                    station.close()

    def keep(self, station: Station) -> None:
        with self._lock:
            self._idle.append(station)
            is_full = self._closed or len(self._idle) > self._context.options.jobs + SPARE_JOBS
            surplus = self._idle.pop(0) if is_full else None
        if surplus:
            surplus.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        close_all(idle)
