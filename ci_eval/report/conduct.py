"""How an agent or an app behaved on the two sides: its checks, or else the tools and skills whose use changed most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from ci_eval.report.numbers import ABSENT, percent, plural
from ci_eval.report.tables import Row, Table, without_empty_columns
from ci_eval.results import Report, SuiteReport, Verdict

_USES_SHOWN = 5
_PATHS_SHOWN = 5


def conduct_tables(report: Report) -> list[Table]:
    tables = (_check_table(suite) if suite.checks else _use_table(suite) for suite in report.suites)
    return [table for table in tables if table.rows]


def conduct_remarks(suite: SuiteReport) -> Iterator[str]:
    for check in suite.checks:
        if check.example and (check.base is None or (check.head or 0) < check.base):
            yield f"`{check.name}` is broken in {check.example}."
    failed = {name: why for case in suite.cases if case.head for name, why in case.head.failed_servers.items()}
    for name, why in failed.items():
        if f"MCP server `{name}`" not in suite.cause:
            yield f"The MCP server `{name}` did not start, so the agent worked without it: {why}."
    dropped = Counter(
        path
        for case in suite.cases
        if case.head
        for path in case.head.dropped_edits
        if not (case.base and path in case.base.dropped_edits)
    )
    if dropped:
        paths = ", ".join(f"`{path}` ({plural(count, 'task')})" for path, count in dropped.most_common(_PATHS_SHOWN))
        yield f"The agent edited files that could steer the tests, and those edits did not count: {paths}."


def _check_table(suite: SuiteReport) -> Table:
    def result(verdict: Verdict) -> str:
        return verdict if verdict in (Verdict.REGRESSED, Verdict.UNMEASURED) else ABSENT if suite.base is None else "ok"

    rows = tuple(
        Row(
            (check.name, result(check.verdict), percent(check.base), percent(check.head), f"{check.measured:,}"),
            verdict=check.verdict,
        )
        for check in suite.checks
    )
    headers = ("Check", "Verdict", "Kept on the base", "Kept" if suite.base is None else "On the change", "Cases")
    return without_empty_columns(Table(headers, rows, suite.name, labels=2))


def _use_table(suite: SuiteReport) -> Table:
    pairs = [(case.base.uses, case.head.uses) for case in suite.cases if case.pair and case.base and case.head]
    names = sorted({name for pair in pairs for uses in pair for name in uses})
    means = {name: [fmean(pair[side].get(name, 0) for pair in pairs) for side in (0, 1)] for name in names}
    # By share, or a skill that is used once would never show beside a shell that is called all the time.
    moves = {name: abs(head - base) / (base + head) for name, (base, head) in means.items() if base != head}
    shown = sorted(moves, key=lambda name: (-moves[name], -sum(means[name])))[:_USES_SHOWN]
    rows = tuple(Row((name, *(f"{mean:.2g}" if mean < 1 else f"{mean:.1f}" for mean in means[name]))) for name in shown)
    return Table(("Uses for one case", "Base", "Change"), rows, suite.name)
