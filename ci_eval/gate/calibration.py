"""From a suite's disagreement with itself: the drops that it can see, and the price of seeing smaller ones."""

from __future__ import annotations

from bisect import bisect_left

from ci_eval.gate.decision import Gate
from ci_eval.results import Record, Spend, SuiteReport

_MOST_CASES = 1_000_000
_MOST_SAMPLES = 100


class Remedy(Record):
    cases: int
    samples: int  # as a multiple of the suite's present `samples`
    cost: Spend  # of one comparison, with nothing cached


class Calibration(Record):
    suite: str
    cases: int
    flaky: tuple[str, ...]
    # None if the suite is too small ever to block.
    detectable_drop: float | None
    cost: Spend
    target: float
    # Empty if the target is met already, or is within the margin and so never blocks.
    remedies: tuple[Remedy, ...]


def calibrate_suite(suite: SuiteReport, gate: Gate, target: float) -> Calibration:
    """`suite` compares two draws of one subject, so every difference in it is chance."""
    count, cost = suite.measured, suite.base_cost + suite.head_cost

    def detectable(cases: int, samples: int) -> float | None:
        return gate.detectable_drop(suite.cases, count=cases, samples=samples)

    def is_enough(cases: int, samples: int) -> bool:
        return (detectable(cases, samples) or 2) <= target

    ways = [
        (bisect_left(range(_MOST_CASES), True, lo=count, key=lambda cases: is_enough(cases, 1)), 1),
        (count, bisect_left(range(_MOST_SAMPLES), True, lo=1, key=lambda samples: is_enough(count, samples))),
    ]
    remedies = [
        Remedy(cases=cases, samples=samples, cost=_times(cost, cases * samples / count))
        for cases, samples in ways
        if is_enough(cases, samples) and not is_enough(count, 1)
    ]
    return Calibration(
        suite=suite.name,
        cases=count,
        flaky=tuple(case.id for case in suite.cases if case.broke or case.fixed),
        detectable_drop=detectable(count, 1),
        cost=cost,
        target=target,
        remedies=tuple(remedies),
    )


def _times(cost: Spend, factor: float) -> Spend:
    return Spend(
        usd=cost.usd * factor,
        tokens=round(cost.tokens * factor),
        calls=round(cost.calls * factor),
        seconds=cost.seconds * factor,
    )
