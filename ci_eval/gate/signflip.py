"""The exact one-sided test of "no change" on paired differences.

If a change does nothing, each case's difference is as likely to have one sign as the other. The test counts the ways
to hand out signs that give a drop as large as the one seen. For pass/fail scores that is the binomial (McNemar) test;
for others it is the permutation test, over all permutations rather than a sample of them.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

TINY = 1e-9


@dataclass(frozen=True)
class SignFlip:
    # chances[k] is the chance that the gains add up to k steps or fewer.
    chances: Sequence[float]
    gains: int

    @property
    def p_value(self) -> float:
        return min(1.0, self.chances[self.gains])

    def size(self, level: float) -> float:
        """The true chance of a false alarm at this level. With few differences it is well under the level."""
        reachable = bisect_right(self.chances, level * (1 + TINY))
        return self.chances[reachable - 1] if reachable else 0.0

    def rejects(self, level: float) -> bool:
        return self.p_value <= level * (1 + TINY)


def sign_flip(differences: Iterable[float]) -> SignFlip:
    moved = [difference for difference in differences if abs(difference) > TINY]
    if not moved:
        return SignFlip((1.0,), 0)
    # Sizes are rounded to whole steps. That ignores signs, so the test stays exact; the grid coarsens to stay quick.
    resolution = 840 if len(moved) <= 60 else 60 if len(moved) <= 1000 else 12
    largest = max(map(abs, moved))
    steps = [max(1, round(abs(difference) / largest * resolution)) for difference in moved]
    unit = math.gcd(*steps)
    gains = sum(step for step, difference in zip(steps, moved, strict=True) if difference > 0) // unit
    return SignFlip(_chances(tuple(sorted(step // unit for step in steps))), gains)


@lru_cache(maxsize=256)
def _chances(steps: tuple[int, ...]) -> Sequence[float]:
    count = len(steps)
    if steps[-1] == 1:
        ways = accumulate(range(count), lambda total, taken: total * (count - taken) // (taken + 1), initial=1)
        everything = 2**count
        return [total / everything for total in accumulate(ways)]
    import numpy as np

    masses = np.zeros(sum(steps) + 1)
    masses[0], reach = 1.0, 1
    for step in steps:
        masses[:reach] /= 2
        masses[step : step + reach] += masses[:reach].copy()
        reach += step
    return list(map(float, np.cumsum(masses)))
