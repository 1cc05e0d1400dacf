"""Strategies that learn nothing, to measure the others against."""

from __future__ import annotations

from collections import Counter

from ci_eval.testgen.strategies.base import Keep, Observation, Tuning
from ci_eval.testgen.strategies.gaps import OpenFunction
from ci_eval.testgen.strategies.knobs import Knobs
from ci_eval.testgen.strategies.learner import Decision, Learner
from ci_eval.testgen.strategies.saved import Learned


class _Fixed(Learner):
    def _update(self, reward: float) -> None:
        """Rewards change nothing."""

    def _export(self) -> Learned:
        return Learned()


class OnePass(_Fixed):
    """Prompts once for each function, the largest gap first, and keeps every test that passes."""

    keep = Keep.PASSING
    stops_on_plateau = False

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision | None:
        for gap in gaps:
            for generator in gap.generators:
                if generator.uses_model and not gap.tries:
                    return generator, gap, Knobs()
        return None


class OnePassNewLines(OnePass):
    """The same pass, keeping only the tests that run a new line."""

    keep = Keep.NEW_LINES


class SearchOnly(_Fixed):
    """Search without a model: every function with goals left gets its turn, and each generator in turn there."""

    stops_on_plateau = False

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self._turns: Counter[tuple[str, str]] = Counter()

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision | None:
        arms = [(generator, gap) for gap in gaps for generator in gap.generators if not generator.uses_model]
        if not arms:
            return None
        generator, gap = min(arms, key=lambda arm: (arm[1].tries, self._turns[arm[0].name, arm[1].focus.id]))
        self._turns[generator.name, gap.focus.id] += 1
        return generator, gap, Knobs(values=self._rng.choice(generator.values) if generator.values else None)


class RandomKnobs(_Fixed):
    """Draws the function, the generator and every knob uniformly from those that are valid."""

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision:
        gap = self._rng.choice(gaps)
        generator = self._rng.choice(gap.generators)
        knobs = {knob: self._rng.choice(choices) for knob, choices in self._levels(generator, observation).items()}
        return generator, gap, Knobs(**knobs, draws_blindly=True)
