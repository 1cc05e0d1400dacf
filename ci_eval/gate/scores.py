"""Sums cases up into scores, and suites into one verdict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from ci_eval.gate.decision import Decision, Gate
from ci_eval.results import (
    CaseReport,
    CaseResult,
    GateRules,
    GroupReport,
    Sides,
    Spend,
    SuiteReport,
    Verdict,
    pool_tallies,
)


def allowance(rules: GateRules, compared: Iterable[GateRules]) -> float:
    """One suite's chance to block by chance, when the suites that could do so share it equally."""
    return (1 - rules.confidence) / max(1, sum(not each.advisory for each in compared))


def worst_verdict(suites: Sequence[SuiteReport]) -> Verdict:
    verdicts = [suite.verdict for suite in suites if not suite.gate.advisory]
    # An advisory suite cannot block, but neither may a run call itself skipped or passed on that suite's account.
    if all(verdict is Verdict.SKIPPED for verdict in verdicts):
        worst = list(Verdict).index(Verdict.INCONCLUSIVE)
        verdicts = [list(Verdict)[min(worst, list(Verdict).index(suite.verdict))] for suite in suites]
    return max(verdicts, key=list(Verdict).index, default=Verdict.SKIPPED)


def score_groups(
    cases: Sequence[CaseReport], gate: Gate, decision: Decision, *, stopped_early: bool
) -> tuple[GroupReport, ...]:
    groups = defaultdict(list)
    for case in cases:
        if case.group:
            groups[case.group].append(case)
    return tuple(
        GroupReport(
            name=name,
            regressed=name in decision.fallen_groups,
            **score_cases(groups[name], gate, has_base(cases), stopped_early),
        )
        for name in sorted(groups)
    )


def has_base(cases: Sequence[CaseReport]) -> bool:
    return any(case.base for case in cases)


def score_cases(cases: Sequence[CaseReport], gate: Gate, is_paired: bool, stopped_early: bool) -> dict[str, Any]:
    """The fields of a `Comparison`. Both sides are scored on the same cases."""
    measured = [case for case in cases if (case.pair if is_paired else case.head and case.head.measured)]
    base = [case.base for case in measured if case.base and is_paired]
    head = [case.head for case in measured if case.head]
    differences = [after.score - before.score for before, after in zip(base, head, strict=False)]
    return {
        "base": fmean(result.score for result in base) if base else None,
        "head": fmean(result.score for result in head) if head else None,
        "delta": fmean(differences) if differences else None,
        "interval": gate.interval(measured, stopped_early=stopped_early),
        "measured": len(measured),
        "total": sum(not case.skipped for case in cases),
        "metrics": Sides(base=pool_tallies(base), head=pool_tallies(head)),
        "base_cost": _cost(case.base for case in cases),
        "head_cost": _cost(case.head for case in cases),
    }


def _cost(results: Iterable[CaseResult | None]) -> Spend:
    return sum((result.cost for result in results if result), Spend())
