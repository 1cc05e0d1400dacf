"""Writes what a study pays into its journal, so that the cap holds over any number of kills."""

from __future__ import annotations

import threading
from dataclasses import dataclass

from ci_eval.budget import Budget
from ci_eval.models.base import Model, ModelSpec, Prompt, Reply
from ci_eval.models.providers.replay import ReplaySpec
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Cap, Spend
from ci_eval.study.journal import Journal


def cap_left(cap: Cap, paid: Spend, shards: int) -> Cap:
    """Shards split the money, and each has all of the minutes, as they run side by side."""
    return Cap(
        usd=None if cap.usd is None else max(0.0, cap.usd / shards - paid.usd),
        tokens=None if cap.tokens is None else max(0, cap.tokens // shards - paid.tokens),
        calls=None if cap.calls is None else max(0, cap.calls // shards - paid.calls),
        minutes=cap.minutes,
    )


class SpendRecorder:
    def __init__(self, budget: Budget, journal: Journal) -> None:
        self._budget, self._journal = budget, journal
        self._written = Spend()
        self._lock = threading.Lock()

    def hold(self, worst: Spend) -> None:
        self._journal.pay(worst)

    def settle(self, held: Spend | None = None) -> None:
        """Give back what was held, and write all that the budget has been charged since the last time."""
        with self._lock:
            spent = self._budget.spent
            known = self._written + (held or Spend())
            self._journal.pay(Spend(**{unit: amount - getattr(known, unit) for unit, amount in spent}))
            self._written = spent


@dataclass(frozen=True)
class AccountedModel:
    spec: ModelSpec
    model: Model
    recorder: SpendRecorder

    @property
    def description(self) -> str:
        return self.model.description

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        # A pool is sampled for some functions only. For the rest, the model has nothing to say and costs nothing.
        if isinstance(self.spec, ReplaySpec) and not self.spec.pool(prompt):
            return Reply(text="")
        self.recorder.hold(worst := self.spec.worst_cost(prompt))
        try:
            return self.model.complete(prompt, sample)
        finally:
            self.recorder.settle(worst)

    def close(self) -> None:
        self.model.close()
