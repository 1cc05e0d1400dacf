"""Fresh samples for a drop that exceeds the margin without being proven: at most as many again as the first pass.

Which cases get them depends on whether a case moved, and never on which way. So breaks and fixes are treated alike,
and the test stays fair. A second try for the broken cases alone would favour the change.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

from ci_eval.results import CaseReport


def short_of_samples(paired: Sequence[CaseReport]) -> list[CaseReport]:
    return [case for case, quota in zip(paired, _quotas(paired), strict=True) if len(case.redraws) < quota]


def mean_differences(paired: Sequence[CaseReport]) -> list[float]:
    """A case still counts once, however often it was sampled."""
    return [
        fmean([case.pair[1] - case.pair[0], *(redraw.head - redraw.base for redraw in case.redraws[:quota])])
        for case, quota in zip(paired, _quotas(paired), strict=True)
        if case.pair
    ]


def weigh(difference: float) -> float:
    """A drop that repeats counts for a little more than its size. The test stays exact, as signs play no part."""
    return math.copysign(abs(difference) ** 1.25, difference)


def _quotas(paired: Sequence[CaseReport]) -> list[int]:
    """Two for a case that moved, to tell a lasting break from luck; one for others, to see a thinly spread drop."""
    moved = [case.broke or case.fixed for case in paired]
    each = 2 if 2 * sum(moved) <= len(moved) else 1
    left = len(moved) - each * sum(moved)
    return [each if has_moved else int((left := left - 1) >= 0) for has_moved in moved]
