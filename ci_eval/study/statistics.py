"""Paired tests, effect sizes, intervals and frontiers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95
_RESAMPLES = 4000
_MAX_EXACT_PAIRS = 200


def signed_rank_p(differences: Sequence[float]) -> float:
    """Wilcoxon's two-sided test. Zeros are left out and ties share a rank; it is exact up to 200 pairs."""
    rounded = np.round(np.asarray(differences, dtype=float), 12)  # so that rounding errors break no tie
    values = rounded[rounded != 0]
    if not len(values):
        return 1.0
    _, places, counts = np.unique(np.abs(values), return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(counts) - counts + 1)[places]  # doubled, which makes every shared rank whole
    smaller = int(min(ranks[values > 0].sum(), ranks[values < 0].sum()))
    if len(values) > _MAX_EXACT_PAIRS:
        deviation = math.sqrt(float((ranks.astype(float) ** 2).sum())) / 2
        return math.erfc((ranks.sum() / 2 - smaller) / deviation / math.sqrt(2))
    chances = np.zeros(ranks.sum() + 1)
    chances[0] = 1
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them stays at the level that they are read at."""
    corrected, largest = [1.0] * len(p_values), 0.0
    for step, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[place] = largest = min(1.0, max(largest, (len(p_values) - step) * p_values[place]))
    return corrected


def cliffs_delta(first: Sequence[float], second: Sequence[float]) -> float:
    """How much more often a value of the first exceeds one of the second than the reverse, from -1 to 1."""
    return float(np.sign(np.subtract.outer(first, second)).mean())


def bootstrap_interval(*groups: Sequence[float]) -> tuple[float, float] | None:
    """The percentile interval of the mean of all values, each group resampled apart. None without a repeat."""
    if all(len(group) < 2 for group in groups):
        return None
    rng = np.random.default_rng(0)
    sums = sum(rng.choice(np.asarray(group, dtype=float), (_RESAMPLES, len(group))).sum(axis=1) for group in groups)
    low, high = np.quantile(sums / sum(map(len, groups)), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def pareto_frontier(points: Sequence[tuple[float, float]]) -> list[int]:
    """The places of the (cost, quality) points that no other dominates, cheapest first."""
    kept: list[int] = []
    for place in sorted(range(len(points)), key=lambda place: (points[place][0], -points[place][1])):
        if not kept or points[place][1] > points[kept[-1]][1] or points[place] == points[kept[-1]]:
            kept.append(place)
    return kept
