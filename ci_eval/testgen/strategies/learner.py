"""What every strategy does around its own decision: mask, stop barren arms, schedule the temperature, scale rewards."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from ci_eval.testgen.strategies.base import Action, Feedback, Generator, Keep, Observation, Tuning
from ci_eval.testgen.strategies.gaps import Ledger, OpenFunction
from ci_eval.testgen.strategies.knobs import Knobs, levels, make_action, scheduled
from ci_eval.testgen.strategies.saved import Learned
from ci_eval.testgen.strategies.scale import Scale

Decision = tuple[Generator, OpenFunction, Knobs]


class Learner(ABC):
    keep = Keep.GATED
    stops_on_plateau = True

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._prior = Learned.model_validate(tuning.learned or {})
        self._rng = random.Random(tuning.seed)
        self._ledger = Ledger(stops_arms=self.stops_on_plateau)
        self._last: Action | None = None
        self._scale = Scale()

    def choose(self, observation: Observation) -> Action | None:
        gaps = self._ledger.gaps(observation)
        decision = self._decide(observation, gaps) if gaps else None
        if decision is None:
            return None
        generator, gap, knobs = decision
        if self._tuning.frozen_knobs:
            knobs = Knobs()
        heat = scheduled(self._tuning.schedule, knobs.temperature, observation.spent, self._ledger.streak(generator))
        self._last = make_action(generator, gap, replace(knobs, temperature=heat), observation, self._rng)
        return self._last

    def learn(self, feedback: Feedback) -> None:
        if self._last is None:
            raise RuntimeError("feedback came before an action was chosen")
        self._ledger.record(self._last, earned=feedback.gain > 0)
        self._last = None
        self._update(self._scale.worth(feedback))

    def learned(self) -> dict[str, Any]:
        return self._export().model_dump(mode="json", exclude_defaults=True)

    def _levels(self, generator: Generator, observation: Observation) -> dict[str, tuple[Any, ...]]:
        """The knobs that are this strategy's to set."""
        choices = {} if self._tuning.frozen_knobs else levels(generator, observation)
        if self._tuning.schedule != "learned":
            choices.pop("temperature", None)
        return choices

    @abstractmethod
    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision | None:
        """One of the gaps, of which there is at least one, and one of its generators."""

    @abstractmethod
    def _update(self, reward: float) -> None:
        """The last decision's reward, scaled so that a usual one is 1 or -1."""

    @abstractmethod
    def _export(self) -> Learned: ...


def open_generators(observation: Observation, gaps: list[OpenFunction]) -> list[Generator]:
    names = {generator.name for gap in gaps for generator in gap.generators}
    return [generator for generator in observation.generators if generator.name in names]


def gap_at(depth: float, generator: Generator, gaps: list[OpenFunction]) -> OpenFunction:
    """From the most promising gap that the generator can serve (0) to the least (1), finer near the top."""
    served = [gap for gap in gaps if generator in gap.generators]
    return served[min(len(served) - 1, max(0, int((len(served) + 1) ** min(1.0, depth)) - 1))]
