"""For choosing a model or a prompt: each cell of a grid beside the current one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from ci_eval.gate.estimate import interval
from ci_eval.report.numbers import ABSENT, dollars, duration, percent, with_interval
from ci_eval.report.tables import Row, Table, without_empty_columns
from ci_eval.results import CaseResult, Report, Spend, SuiteReport, Verdict

_CURRENT, _FIRST = "current", "listed first"


def grid_tables(report: Report) -> list[Table]:
    grids: dict[str, list[SuiteReport]] = defaultdict(list)
    for suite in report.suites:
        if suite.cell and suite.head is not None:
            grids[suite.cell.suite].append(suite)
    tables = [_table(name, cells) for name, cells in grids.items()]
    return [table for table in tables if len(table.rows) > 1]


def _table(name: str, cells: Sequence[SuiteReport]) -> Table:
    """With no base, the cell that is listed first stands for the current one."""
    current: dict[tuple[str, str], Row] = {}
    others = []
    for suite in cells:
        assert suite.cell
        own, paired = (suite.cell.model, suite.cell.prompt), [case for case in suite.cases if case.pair]
        results = [case.head for case in paired or suite.cases if case.head and case.head.measured]
        if paired:
            names = suite.cell.current or own
            current.setdefault(names, _row(names, _CURRENT, [case.base for case in paired if case.base]))
            others.append((suite, _compared(own, suite, results, suite.delta, suite.interval)))
        elif suite is cells[0] and not any(each.delta is not None for each in cells):
            current[own] = _row(own, _FIRST, results)
        else:
            moves = _moves(cells[0], suite) if current and cells[0].delta is None else []
            span = interval(moves, suite.gate.confidence) if moves else None
            others.append((suite, _compared(own, suite, results, fmean(moves) if moves else None, span)))
    best_first = [row for _, row in sorted(others, key=lambda each: -(each[0].head or 0))]
    delta = f"Δ points ({100 * cells[0].gate.confidence:g}% interval)"
    headers = ("Model", "Prompt", "Result", "Score", delta, "Cost of 100 cases", "Latency")
    return without_empty_columns(Table(headers, (*current.values(), *best_first), name, labels=3))


def _moves(first: SuiteReport, other: SuiteReport) -> list[float]:
    scores = {case.id: case.head.score for case in first.cases if case.head and case.head.measured}
    return [
        case.head.score - scores[case.id]
        for case in other.cases
        if case.id in scores and case.head and case.head.measured
    ]


def _compared(
    names: tuple[str, str],
    suite: SuiteReport,
    results: Sequence[CaseResult],
    delta: float | None,
    span: tuple[float, float] | None,
) -> Row:
    is_worse = suite.delta is None and span is not None and span[1] < -suite.gate.margin
    if suite.verdict is Verdict.REGRESSED or is_worse:
        result = "ruled out"
    elif span is None or suite.verdict is Verdict.UNMEASURED:
        result = "not compared"
    else:
        result = "better" if span[0] > 0 else "as good" if span[0] >= -suite.gate.margin else "too close to tell"
    return _row(names, result, results, with_interval(delta, span))


def _row(names: tuple[str, str], result: str, results: Sequence[CaseResult], delta: str = ABSENT) -> Row:
    cost = sum((each.cost for each in results), Spend())
    return Row(
        (
            names[0],
            names[1] or ABSENT,
            result,
            percent(fmean(each.score for each in results) if results else None),
            delta,
            dollars(100 * cost.usd / max(1, len(results))),
            duration(cost.seconds / cost.calls) if cost.calls else ABSENT,
        )
    )
