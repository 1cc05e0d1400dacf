"""A report's tables, as unescaped text that any medium can set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ci_eval.report.numbers import ABSENT, dollars, duration, percent, signed, with_interval
from ci_eval.results import CaseReport, Comparison, CostChange, CostUnit, Report, Spend, SuiteReport, Verdict

_COST_UNITS: dict[CostUnit, tuple[str, Callable[[float], str]]] = {
    "usd": ("Cost", lambda usd: f"${usd:,.{6 if 0 < usd < 0.001 else 4}f}"),
    "tokens": ("Tokens", "{:,.0f}".format),
    "calls": ("Calls", "{:,.1f}".format),
    "seconds": ("Time", duration),
}


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    role: Literal["suite", "group", "total"] = "suite"
    verdict: Verdict | None = None
    scores: Comparison | None = None


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold words, and the rest numbers."""

    headers: tuple[str, ...]
    rows: tuple[Row, ...]
    title: str = ""
    labels: int = 1


def score_table(report: Report) -> Table:
    """A row for each suite that was to run and for its repositories, and a total if there are several."""
    suites = [suite for suite in report.suites if suite.verdict is not Verdict.SKIPPED or suite.cases]
    rows = []
    for suite in suites:
        name = suite.name
        if len(suite.groups) == 1 and suite.groups[0].name != name:
            name += f" ({suite.groups[0].name})"
        rows.append(_row(name, suite, suite.cases, "suite", suite.verdict, is_advisory=suite.gate.advisory))
        if len(suite.groups) > 1:
            rows += _group_rows(suite)
    # Candidates are alternatives, so their sum means nothing.
    if len(suites) > 1 and not any(suite.cell and suite.cell.is_candidate for suite in suites):
        cases = [case for suite in suites for case in suite.cases]
        rows.append(_row("Total", _total(suites), cases, "total", report.verdict))
    levels = {suite.gate.confidence for suite in suites}
    level = f"{100 * levels.pop():g}% " if len(levels) == 1 else ""
    head = "Change" if any(suite.base is not None for suite in suites) else "Score"
    headers = ("Suite", "Verdict", "Base", head, f"Δ points ({level}interval)", "Tests passed", "Cases", "Cost")
    return without_empty_columns(Table(headers, tuple(rows), labels=2))


def _group_rows(suite: SuiteReport) -> list[Row]:
    cases = defaultdict(list)
    for case in suite.cases:
        cases[case.group].append(case)
    return [
        _row(group.name, group, cases[group.name], "group", Verdict.REGRESSED if group.regressed else None)
        for group in suite.groups
    ]


def _row(
    name: str,
    scores: Comparison,
    cases: Sequence[CaseReport],
    role: Literal["suite", "group", "total"],
    verdict: Verdict | None,
    *,
    is_advisory: bool = False,
) -> Row:
    cells = (
        name,
        f"{verdict or ''}{' (advisory)' if is_advisory else ''}",
        percent(scores.base),
        percent(scores.head),
        with_interval(scores.delta, scores.interval),
        _metric(scores, "tests_passed"),
        f"{scores.measured:,}" + (f"/{scores.total:,}" if scores.measured < scores.total else ""),
        dollars(scores.base_cost.usd + scores.head_cost.usd - _counted_again(cases)),
    )
    return Row(cells, role, verdict, scores)


def first_cost(report: Report) -> float:
    """The total of the table's column."""
    cases = [case for suite in report.suites for case in suite.cases]
    return sum(suite.base_cost.usd + suite.head_cost.usd for suite in report.suites) - _counted_again(cases)


def _counted_again(cases: Sequence[CaseReport]) -> float:
    """A reply that several results share is in the cost of each, but was paid for once."""
    results = (result for case in cases for result in (case.base, case.head) if result)
    receipts = [receipt for result in results for receipt in result.receipts.items()]
    return sum(usd for _, usd in receipts) - sum(dict(receipts).values())


def _metric(scores: Comparison, name: str) -> str:
    values = [side[name] for side in (scores.metrics.base, scores.metrics.head) if name in side]
    return " → ".join(percent(value) if 0 <= value <= 1 else f"{value:,.4g}" for value in values) or ABSENT


def _total(suites: Sequence[SuiteReport]) -> Comparison:
    """Every case weighs the same. If some suites have a base, the scores are over those alone."""
    scored = [suite for suite in suites if suite.head is not None and suite.measured > 0]
    compared = [suite for suite in scored if suite.base is not None]
    weights = [suite.measured for suite in compared or scored]
    base = min(1, fmean([suite.base or 0 for suite in compared], weights)) if compared else None
    head = min(1, fmean([suite.head or 0 for suite in compared or scored], weights)) if scored else None
    return Comparison.model_construct(
        base=base,
        head=head,
        delta=None if base is None or head is None else head - base,
        measured=sum(suite.measured for suite in suites),
        total=sum(suite.total for suite in suites),
        base_cost=Spend.model_construct(usd=sum(suite.base_cost.usd for suite in suites)),
        head_cost=Spend.model_construct(usd=sum(suite.head_cost.usd for suite in suites)),
    )


def cost_tables(report: Report) -> list[Table]:
    """For each agent suite: what one task takes on each side."""
    return [
        Table(
            ("For one task", "Base", "Change", "Growth", f"Δ ({100 * suite.gate.confidence:g}% interval)"),
            tuple(map(_cost_row, suite.costs)),
            suite.name,
        )
        for suite in report.suites
        if suite.costs
    ]


def _cost_row(cost: CostChange) -> Row:
    name, show = _COST_UNITS[cost.unit]

    def with_sign(amount: float) -> str:
        return ("+" if amount > 0 else "−" if amount < 0 else "") + show(abs(amount))

    interval = f" ({with_sign(cost.interval[0])} to {with_sign(cost.interval[1])})" if cost.interval else ""
    growth = f"{signed(cost.delta / cost.base)}%" if cost.base else ABSENT
    return Row((name, show(cost.base), show(cost.head), growth, with_sign(cost.delta) + interval))


def detail_tables(suites: Sequence[SuiteReport]) -> list[Table]:
    return [table for suite in suites for table in (metric_table(suite), label_table(suite)) if table.rows]


def metric_table(suite: SuiteReport) -> Table:
    names = dict.fromkeys([*suite.metrics.head, *suite.metrics.base])
    rows = tuple(Row((name.replace("_", " "), _metric(suite, name))) for name in names)
    return Table(("Metric", "Base → change" if suite.metrics.base else "Value"), rows, suite.name)


def label_table(suite: SuiteReport) -> Table:
    """The scores by each label that tells some cases from others, such as the language or the kind of hole."""
    is_compared = suite.base is not None
    split: dict[str, dict[str, list[CaseReport]]] = defaultdict(lambda: defaultdict(list))
    for case in suite.cases:
        if case.pair if is_compared else case.head and case.head.measured:
            for label, value in case.labels.items():
                split[label][value].append(case)
    rows = [
        Row((f"{label}: {value}", *_means(cases, is_compared), f"{len(cases):,}"))
        for label, values in split.items()
        if len(values) > 1
        for value, cases in sorted(values.items())
    ]
    headers = ("Cases with", "Base", "Change" if is_compared else "Score", "Δ points", "Cases")
    return without_empty_columns(Table(headers, tuple(rows), suite.name))


def _means(cases: Sequence[CaseReport], is_compared: bool) -> tuple[str, str, str]:
    head = fmean(case.head.score for case in cases if case.head)
    if not is_compared:
        return ABSENT, percent(head), ABSENT
    base = fmean(case.base.score for case in cases if case.base)
    return percent(base), percent(head), signed(head - base)


def without_empty_columns(table: Table) -> Table:
    kept = [index for index in range(len(table.headers)) if any(row.cells[index] != ABSENT for row in table.rows)]
    kept = sorted({*kept, *range(table.labels)})
    rows = tuple(Row(tuple(row.cells[i] for i in kept), row.role, row.verdict, row.scores) for row in table.rows)
    return Table(tuple(table.headers[index] for index in kept), rows, table.title, table.labels)
