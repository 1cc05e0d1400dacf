"""How large a drop a suite would catch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from ci_eval.gate.estimate import edge
from ci_eval.gate.flips import MOST_FLIPPING, binomial, chance_of
from ci_eval.gate.signflip import TINY
from ci_eval.results import CaseReport

POWER = 0.8
# By simulation, what is left of the noise once fresh samples are counted in, where those vary.
_LEFT_BY_FRESH_SAMPLES = 0.3
# The flip test counts whole cases and so seldom uses all its level, which is as if it allowed for more flips.
_FLIPS_ALLOWED_FOR = 1.2 * MOST_FLIPPING
_FEW = 25
_quantile = NormalDist().inv_cdf


def chance_variance(paired: Sequence[CaseReport], fall: float) -> float:
    """The variance that a harmless change would show: twice that of the side to which fewer cases moved.

    Few moves say little, and the lesser of two counts is too low, so one standard error is added. A run in
    which nothing moved does not show that nothing can, and takes `fall` as the size of a move.
    """
    moves = [case.pair[1] - case.pair[0] for case in paired if case.pair]
    up, down = [each**2 for each in moves if each > TINY], [each**2 for each in moves if each < -TINY]
    lesser, typical = min(up, down, key=sum), fmean([*up, *down] or [fall**2])
    variance = 2 * (sum(lesser) + math.sqrt(sum(each**2 for each in lesser) + typical**2)) / len(moves)
    varies = any((each.base, each.head) != case.pair for case in paired for each in case.redraws)
    return variance * (_LEFT_BY_FRESH_SAMPLES if varies else 1)


def detectable_drop(
    count: int, variance: float, fall: float, level: float, margin: float, *, tests_flips: bool = True
) -> float | None:
    """The smallest drop that the gate catches four times in five, by the normal approximation.

    It takes the drop that is hardest to prove: a few cases that each lose all their score, which is `fall`.
    """
    if (MOST_FLIPPING / 2) ** count > level:
        return None  # even if every case broke, that could be chance
    alarm, power = _quantile(1 - level), _quantile(POWER)

    def is_caught(drop: float) -> bool:
        moved = variance + drop * max(fall, drop)
        by_chance = min(moved, max(variance, _FLIPS_ALLOWED_FOR)) if tests_flips else moved
        needed = max(alarm * math.sqrt(by_chance / count), margin)
        return drop >= needed + power * math.sqrt(max(0.0, moved - drop**2) / count)

    return edge(is_caught, 1.0, 0.0)


def share_to_break(solved: int, count: int, level: float, *, tests_flips: bool) -> float:
    """The chance with which each solved case must break, for enough to do so four times in five.

    With few cases the normal approximation promises more than this.
    """
    if solved >= _FEW:
        return 0.0
    chances = ((breaks, chance_of(breaks, 0, count) if tests_flips else 0.5**breaks) for breaks in range(1, solved))
    needed = next((breaks for breaks, chance in chances if chance <= level), solved)
    return edge(lambda share: sum(binomial(n, solved, share) for n in range(needed, solved + 1)) >= POWER, 1.0, 0.0)
