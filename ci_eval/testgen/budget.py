"""One run's budget, and how much of it is gone."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ci_eval.results import Spend
from ci_eval.testgen.target import ModuleSession

# In a run bounded by iterations, an iteration's fair share of the budget is this many tokens or inputs tried.
_WORK_PER_ITERATION = 2000
# Reruns and minimisation come out of a budget in wall time too.
_SEARCH_SHARE = 0.8
_PACKAGE_SEARCH_SHARE, _LONG_SECONDS = 0.87, 120
# Of the time that is left. The rest is for scoring the batch.
_GENERATING_SHARE = 0.6
_LONGEST_BATCH = 0.12
_ROUTES_SHARE = 0.85


@dataclass(frozen=True, kw_only=True)
class LoopLimits:
    """The run ends with the first that is reached."""

    iterations: int | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None  # of the job and of the loop's own thread
    usd: float | None = None

    @property
    def replays(self) -> bool:
        return self.seconds is None and self.cpu_seconds is None


class LoopBudget:
    def __init__(self, limits: LoopLimits, session: ModuleSession, started: float) -> None:
        self.iterations = 0
        self.executions = 0
        self.spend = Spend()
        self.reserved_seconds = 0.0  # for finishing, beyond its usual share
        self._limits = limits
        self._session = session
        # Finishing a package tries no mutants, or few.
        is_long = limits.seconds and limits.seconds >= _LONG_SECONDS and session.module.members
        self._search_share = _PACKAGE_SEARCH_SHARE if is_long else _SEARCH_SHARE
        self._started = started
        self._cpu_before = time.thread_time() + session.cpu_seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def cpu_seconds(self) -> float:
        return time.thread_time() + self._session.cpu_seconds - self._cpu_before

    @property
    def seconds_left(self) -> float | None:
        limits = self._limits
        left = [limits.seconds * self._search_share - self.seconds - self.reserved_seconds] if limits.seconds else []
        left += [limits.cpu_seconds - self.cpu_seconds] if limits.cpu_seconds else []
        return max(0.0, min(left)) if left else None

    def seconds_for_batch(self, *, is_sweep: bool) -> float | None:
        """For generating. Only a sweep may take the time in which a strategy could have chosen better."""
        if (left := self.seconds_left) is None:
            return None
        whole = min(filter(None, (self._limits.seconds, self._limits.cpu_seconds)))
        return min(left * _GENERATING_SHARE, whole if is_sweep else whole * _LONGEST_BATCH)

    @property
    def seconds_for_routes(self) -> float | None:
        """For generating and for confirming, which may take longer."""
        return None if (left := self.seconds_left) is None else left * _ROUTES_SHARE

    @property
    def is_overdue(self) -> bool:
        """Whether the wall time is gone, the part kept for finishing too."""
        return self._limits.seconds is not None and self.seconds >= self._limits.seconds

    @property
    def shares(self) -> dict[str, float]:
        """Of each limit, by the name that a report gives it."""
        limits = self._limits
        pairs = {
            "iterations": (self.iterations, limits.iterations),
            "time": ((self.seconds + self.reserved_seconds) / self._search_share, limits.seconds),
            "CPU time": (self.cpu_seconds, limits.cpu_seconds),
            "money": (self.spend.usd, limits.usd),
        }
        return {name: used / limit if limit else 1.0 for name, (used, limit) in pairs.items() if limit is not None}

    @property
    def spent(self) -> float:
        """Of the limit that is nearest."""
        return max(self.shares.values(), default=0.0)

    @property
    def cost(self) -> float:
        """What K is the growth of. It reads no clock unless a limit does, so that other runs replay."""
        shares = self.shares
        if shares.pop("iterations", None) is not None and not shares:
            work = self.spend.tokens + self.executions
            return work / (_WORK_PER_ITERATION * (self._limits.iterations or 1))
        return max(shares.values(), default=0.0)

    def affords(self, worst: Spend) -> bool:
        return self._limits.usd is None or self.spend.usd + worst.usd <= self._limits.usd
