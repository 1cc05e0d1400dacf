"""A fall from nearly all to nearly nothing. It blocks even where the cases are too few for any test to prove it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ci_eval.gate.signflip import TINY
from ci_eval.results import CaseReport

HIGH, LOW = 0.9, 0.1
# Fresh samples show it to be luck if, over so many rounds, the sides end no further apart than this.
_ROUNDS, _LUCK = 4, 0.25
# With more cases than this, luck is no explanation worth paying for.
_MOST_DOUBTFUL = 5


@dataclass(frozen=True)
class Collapse:
    group: str  # empty for the whole suite
    cases: Sequence[CaseReport]
    base: float
    head: float

    @property
    def unconfirmed(self) -> list[CaseReport]:
        return [case for case in self.cases if len(case.redraws) < _ROUNDS and len(self.cases) <= _MOST_DOUBTFUL]

    @property
    def was_luck(self) -> bool:
        if len(self.cases) > _MOST_DOUBTFUL or self.unconfirmed:
            return False
        return fmean(each.base - each.head for case in self.cases for each in case.redraws[:_ROUNDS]) <= _LUCK


def find_collapses(paired: Sequence[CaseReport], margin: float) -> list[Collapse]:
    """In the whole suite and in each repository."""
    parts: defaultdict[str, list[CaseReport]] = defaultdict(list)
    for case in paired:
        for name in {"", case.group}:
            parts[name].append(case)
    found = []
    for name, cases in sorted(parts.items()):
        base, head = (fmean(scores) for scores in zip(*filter(None, (case.pair for case in cases)), strict=True))
        # One case that passes or fails does this by chance all the time. One with a graded score does not.
        is_telling = len(cases) > 1 or (not name and (base, head) != (1, 0))
        if is_telling and base >= HIGH - TINY and head <= LOW + TINY and base - head > margin + TINY:
            found.append(Collapse(name, cases, base, head))
    return found
