"""Searches until that stalls, and then asks the model only where a call is likely to be worth its price.

It learns one number for each kind of call: the share of a gap that such a call has closed.
"""

from __future__ import annotations

from collections import Counter

from ci_eval.testgen.strategies.base import Focus, Generator, Observation, Tuning
from ci_eval.testgen.strategies.baselines import SearchOnly
from ci_eval.testgen.strategies.gaps import OpenFunction
from ci_eval.testgen.strategies.knobs import Knobs
from ci_eval.testgen.strategies.learner import Decision
from ci_eval.testgen.strategies.saved import Learned

# The search is free, so it has this share of the budget first, unless so many of its batches in a row reach nothing.
_SEARCH_FIRST, _BARREN_BATCHES = 0.3, 2
# After so many calls the search takes a turn, to vary what the model wrote.
_CALLS_IN_A_ROW = 15
# The share of a gap that a call closes, before any evidence, which counts for as much as a gap of this size.
_FIRST_SHARE, _REPAIR_SHARE, _PRIOR_SIZE = 0.4, 0.25, 30
# A call costs about as much again for each so many lines of its function, and a repair sends the dialogue anew.
_LINES_PER_CALL, _REPAIR_FACTOR = 40, 1.5


class Frugal(SearchOnly):
    stops_on_plateau = True
    # In branches, for a call about a short function.
    least_gain = 0.6

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self._offered: Counter[str] = Counter()
        self._closed: Counter[str] = Counter()
        self._asked: Counter[str] = Counter()  # by function
        self._pending: tuple[str, Focus] | None = None
        self._missing = self._barren = self._calls_in_a_row = 0

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision | None:
        self._note_outcome(observation)
        search = super()._decide(observation, gaps)
        is_due = observation.spent >= _SEARCH_FIRST or self._barren >= _BARREN_BATCHES or bool(self._asked)
        if search and (not is_due or self._calls_in_a_row >= _CALLS_IN_A_ROW):
            self._calls_in_a_row = 0
            return search
        calls = [(each, gap) for gap in gaps for each in gap.generators if each.uses_model]
        best = max(calls, key=lambda call: self._worth(call[0], call[1].focus), default=None)
        if not best or self._worth(best[0], best[1].focus) <= self.least_gain:
            self._calls_in_a_row = 0
            return search
        generator, gap = best
        self._pending = _kind(generator, gap.focus), gap.focus
        self._asked[gap.focus.id] += generator.name != "repair"
        self._calls_in_a_row += 1
        return generator, gap, Knobs()

    def _note_outcome(self, observation: Observation) -> None:
        missing = sum(each.missing_lines + each.missing_branches for each in observation.focuses)
        if self._pending:
            kind, before = self._pending
            after = next(each for each in observation.focuses if each.id == before.id)
            self._offered[kind] += _size(before)  # type: ignore[assignment]
            self._closed[kind] += _size(before) - _size(after)  # type: ignore[assignment]
        else:
            self._barren = self._barren + 1 if missing == self._missing else 0
        self._pending, self._missing = None, missing

    def _share(self, kind: str) -> float:
        usual = _REPAIR_SHARE if kind.startswith("repair") else _FIRST_SHARE
        prior = min(1.0, max(0.0, self._prior.weights.get(kind, usual)))
        return (prior * _PRIOR_SIZE + self._closed[kind]) / (_PRIOR_SIZE + self._offered[kind])

    def _worth(self, generator: Generator, focus: Focus) -> float:
        """The gain to expect for the cost. What one dialogue has left, the next is unlikely to reach."""
        is_repair = generator.name == "repair"
        cost = (1 + focus.lines / _LINES_PER_CALL) * (_REPAIR_FACTOR if is_repair else 1)
        return self._share(_kind(generator, focus)) * _size(focus) / cost / 4.0 ** (self._asked[focus.id] - is_repair)

    def _export(self) -> Learned:
        return Learned(weights=self._prior.weights | {kind: round(self._share(kind), 4) for kind in self._offered})


class EveryGap(Frugal):
    """Asks once about every function in which the search has left a line or a branch, with every repair."""

    least_gain = 0.0

    def _worth(self, generator: Generator, focus: Focus) -> float:
        is_new = generator.name == "repair" or not self._asked[focus.id]
        return is_new * (focus.missing_lines + focus.missing_branches)


def _size(focus: Focus) -> float:
    return focus.missing_branches + focus.missing_lines / 2 + focus.survivors / 20


def _kind(generator: Generator, focus: Focus) -> str:
    state = "covered" if not focus.missing_lines + focus.missing_branches else "entered"
    return f"{generator.name} × {'unreached' if focus.missing_lines > 0.7 * focus.lines else state}"
