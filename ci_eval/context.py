"""What all the models and suites of one run share."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.sandbox.base import Sandbox
from ci_eval.sandbox.pool import JobPool
from ci_eval.trust import Trust

SECONDS_BETWEEN_COUNTS = 10


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    jobs: int = 1
    exhaustive: bool = False
    # Keep each case's whole log, and run it even if its result is cached.
    full_logs: bool = False
    # Tests are wanted, and no score: a run goes on without a model that fails or reaches the cap.
    may_lose_model: bool = False


@dataclass(frozen=True, kw_only=True)
class RunContext:
    budget: Budget
    cache: Cache
    sandbox: Sandbox
    environ: Mapping[str, str] = field(repr=False)
    options: RunOptions = RunOptions()
    trust: Trust = field(default_factory=Trust)
    # Tells the user what a long step is doing.
    announce: Callable[[str], None] = lambda message: None
    # Tells the user that calls to a model are held back: its name, the cause, and for how many seconds.
    waiting: Callable[[str, str, float], None] = lambda model, cause, seconds: None
    pool: JobPool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "pool", JobPool(self.sandbox, self.budget, self.options.jobs, self.announce))

    def counting(self) -> Callable[[str], None]:
        """For the counts of one long step: announces one now and then, and drops the others."""
        told = time.monotonic()

        def count(message: str) -> None:
            nonlocal told
            if time.monotonic() - told >= SECONDS_BETWEEN_COUNTS:
                told = time.monotonic()
                self.announce(message)

        return count
