"""How large a change is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, stdev

from ci_eval.gate.signflip import TINY

_quantile = NormalDist().inv_cdf


def interval(differences: Sequence[float], confidence: float, *, is_partial: bool = False) -> tuple[float, float]:
    """A two-sided interval for the mean difference. It is never a point, however well a few cases agree."""
    z = _quantile((1 + confidence) / 2)
    if all(abs(each) < TINY or abs(each) > 1 - TINY for each in differences):
        return _score_interval(differences, z)
    # One imagined case each way stands for the moves that few cases can miss. The moves seen say how large those may
    # be only if most cases moved, and no more are to come.
    is_sparse = 2 * sum(abs(each) > TINY for each in differences) < len(differences)
    largest = 1.0 if is_sparse or is_partial else max(map(abs, differences))
    spread = stdev([*differences, largest, -largest])
    reach = _student(z, len(differences) + 1) * spread / math.sqrt(len(differences))
    return max(-1.0, fmean(differences) - reach), min(1.0, fmean(differences) + reach)


def mean_interval(differences: Sequence[float], confidence: float) -> tuple[float, float] | None:
    """Student's interval, for amounts with no bound. Under three say too little of their spread."""
    if (count := len(differences)) < 3:
        return None
    reach = _student(_quantile((1 + confidence) / 2), count - 1) * stdev(differences) / math.sqrt(count)
    return fmean(differences) - reach, fmean(differences) + reach


def _score_interval(differences: Sequence[float], z: float) -> tuple[float, float]:
    """Tango's interval for paired proportions, which keeps its coverage when few cases flip."""
    count = len(differences)
    fixes = sum(each > TINY for each in differences)
    breaks = sum(each < -TINY for each in differences)

    def fits(delta: float) -> bool:
        linear = (2 * count - fixes + breaks) * delta - fixes - breaks
        root = math.sqrt(max(0.0, linear**2 + 8 * count * breaks * delta * (1 - delta)))
        break_rate = (root - linear) / (4 * count)  # the likeliest, given this delta
        return (fixes - breaks - count * delta) ** 2 <= z**2 * count * (2 * break_rate + delta * (1 - delta))

    seen = (fixes - breaks) / count
    return edge(fits, seen, -1.0), edge(fits, seen, 1.0)


def edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """By bisection, the last value on the way from `inside` to `outside` that holds."""
    for _ in range(40):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def _student(z: float, freedom: int) -> float:
    """Student's quantile from the normal one (Cornish-Fisher). Importing scipy would cost more than a cached run."""
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, start=1))
