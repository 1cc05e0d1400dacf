"""The test for suites that are too small for the sign test alone: it counts the cases that flipped.

The sign test allows that every case may flip by chance, and so needs five breaks before it can say anything. This test
assumes that at most a fifth do. It ranks results as the sign test does, and adds up the chances of all that rank as
low, over every number of flips (Boschloo's method). So it blocks all that the sign test blocks on the same flips.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from ci_eval.gate.signflip import TINY, sign_flip
from ci_eval.results import CaseReport

MOST_FLIPPING = 0.2
ROUNDS = 4  # the fresh samples that confirm a flip
# A case has flipped if some sample moved by more than this, and its samples on average the same way.
_FLIP = 0.5
# With more cases the assumption gains almost nothing, and the sum takes long.
_MOST_COUNTED = 200
_RATES_TRIED = 20


@dataclass(frozen=True)
class Flips:
    breaks: Sequence[CaseReport]
    fixes: Sequence[CaseReport]
    count: int  # of all cases

    @classmethod
    def among(cls, paired: Sequence[CaseReport]) -> Flips:
        moved = [case for case in paired if case.redraws or case.broke or case.fixed]
        breaks, fixes = ([case for case in moved if _has_flipped(case, way)] for way in (-1, 1))
        return cls(breaks, fixes, len(paired))

    @property
    def p_value(self) -> float:
        return chance_of(len(self.breaks), len(self.fixes), self.count)

    @property
    def unconfirmed(self) -> list[CaseReport]:
        return [case for case in (*self.breaks, *self.fixes) if len(case.redraws) < ROUNDS]

    def rejects(self, level: float) -> bool:
        lost = -sum(fmean(_moves(case)) for case in (*self.breaks, *self.fixes))
        if lost <= _FLIP * (len(self.breaks) - len(self.fixes)):
            return False  # fresh samples took back half of the loss or more
        # However small its share, the loss of every case counts. One plain pass turns into a fail too often for that.
        is_all_lost = len(self.breaks) == self.count and (self.count > 1 or self.breaks[0].pair != (1, 0))
        return is_all_lost or self.p_value <= level * (1 + TINY)


@cache
def chance_of(breaks: int, fixes: int, count: int) -> float:
    """At most this often, a harmless change gives a result as bad among `count` cases."""
    if breaks <= fixes:
        return 1.0
    rank = sign_flip([-1] * breaks + [1] * fixes).p_value
    if count > _MOST_COUNTED:
        return rank
    as_low = [sign_flip([1] * flips).size(rank) for flips in range(count + 1)]
    rates = (MOST_FLIPPING * step / _RATES_TRIED for step in range(1, _RATES_TRIED + 1))
    return max(
        sum(share * binomial(flips, count, rate) for flips, share in enumerate(as_low) if share) for rate in rates
    )


def binomial(hits: int, tries: int, rate: float) -> float:
    return math.comb(tries, hits) * rate**hits * (1 - rate) ** (tries - hits)


def _has_flipped(case: CaseReport, way: int) -> bool:
    moves = [way * move for move in _moves(case)]
    return max(moves) > _FLIP + TINY and fmean(moves) > TINY


def _moves(case: CaseReport) -> list[float]:
    assert case.pair
    return [case.pair[1] - case.pair[0], *(each.head - each.base for each in case.redraws[:ROUNDS])]
