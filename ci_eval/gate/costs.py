"""How much more or less the change's agent spends than the base's, task by task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean

from ci_eval.gate.estimate import mean_interval
from ci_eval.results import CaseReport, CaseResult, CostChange, CostUnit

_AMOUNTS: dict[CostUnit, Callable[[CaseResult], float]] = {
    "usd": lambda result: result.cost.usd,
    "tokens": lambda result: result.cost.tokens,
    "calls": lambda result: result.cost.calls,
    "seconds": lambda result: result.seconds,
}


def paired_amounts(cases: Sequence[CaseReport], unit: CostUnit) -> list[tuple[float, float]]:
    amount = _AMOUNTS[unit]
    return [(amount(case.base), amount(case.head)) for case in cases if case.base and case.head and case.pair]


def are_trials(cases: Sequence[CaseReport]) -> bool:
    return any(case.head and case.head.trial_seconds is not None for case in cases)


def cost_changes(cases: Sequence[CaseReport], confidence: float) -> tuple[CostChange, ...]:
    changes = []
    for unit in _AMOUNTS if are_trials(cases) else ():
        pairs = paired_amounts(cases, unit)
        if any(map(any, pairs)):
            base, head = (fmean(side) for side in zip(*pairs, strict=True))
            interval = mean_interval([after - before for before, after in pairs], confidence)
            changes.append(CostChange(unit=unit, base=base, head=head, delta=head - base, interval=interval))
    return tuple(changes)
