"""The pull request's comment, which is also the step summary."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import jinja2

from ci_eval.report import escape, explaining, numbers, summary, tables
from ci_eval.report.conduct import conduct_tables
from ci_eval.report.grids import grid_tables
from ci_eval.results import CaseReport, Outcome, Report, SourceLine, SuiteReport, Verdict, Waiver
from ci_eval.shipped_files import templates_folder

# GitHub refuses a comment of over 65,536 characters. The rest is room for a waiver and the bot's own lines.
MAX_BYTES = 56_000
_SHORT_OUTPUTS = 200
_WAIVER_LENGTH = 420
_CANNOT_BLOCK = "➖"
# A report can come from a stranger, so nothing but a file's page on this site is linked.
_LINK = re.compile(r"(?:\.\.|/[\w.-]+/[\w.-]+)/blob/[\w./%~-]+#L\d+", re.ASCII)
_WAIVED = "☑️"

_ICONS = {
    Verdict.PASSED: "✅",
    Verdict.INCONCLUSIVE: "✅",
    Verdict.REGRESSED: "❌",
    Verdict.UNMEASURED: "⚠️",
    Verdict.SKIPPED: "⏭️",
    Verdict.NO_BASELINE: "ℹ️",
}


@dataclass(frozen=True)
class _Room:
    cases: int
    output: int  # characters of one output
    rows: int  # of one table or list
    text: int  # characters of one sentence


# Tried in turn. The last fits whatever the report holds.
_ROOMS = (_Room(15, 1200, 60, 1500), _Room(8, 500, 30, 600), _Room(3, 250, 12, 300), _Room(0, 0, 3, 120))


class _Markdown(str):
    """Already escaped. The template escapes every other value that it prints."""


def render_comment(report: Report) -> str:
    facts = _facts(report)
    for room in _ROOMS:
        text = _template().render(facts, room=room)
        if len(text.encode()) <= MAX_BYTES:
            break
    return add_waiver(text, report.waiver) if report.waiver else text


def add_waiver(comment: str, waiver: Waiver) -> str:
    """A comment that was rendered before its waiver, as if after."""
    quote = f"> {escape.markdown_prose(summary.waiver_sentence(waiver), _WAIVER_LENGTH)}"
    return re.sub(
        r"^### \S+ (.*)$", lambda heading: f"### {_WAIVED} {heading[1]}\n\n{quote}", comment, count=1, flags=re.M
    )


def _facts(report: Report) -> dict[str, Any]:
    ran = report.affected
    is_blocked = report.exit_code and report.verdict is Verdict.INCONCLUSIVE
    icon = _CANNOT_BLOCK if summary.cannot_block(report) else _ICONS[report.verdict]
    return {
        "report": report,
        "icon": _ICONS[Verdict.REGRESSED] if is_blocked else icon,
        "ran": ran,
        "unaffected": [suite.name for suite in report.suites if suite not in ran] if ran else [],
        "scores": tables.score_table(report),
        "conduct": conduct_tables(report),
        "costs": tables.cost_tables(report),
        "grids": grid_tables(report),
        "remarks": [
            (suite.name, list(map(explaining.first_line, found)))
            for suite in ran
            if (found := summary.remarks(report, suite))
        ],
        "logs": explaining.logs_of(report),
        "broken": _pick(report, lambda case: case.broke),
        "failing": _pick(
            report, lambda case: not case.base and bool(case.head and case.head.outcome is Outcome.FAILED)
        ),
        "errored": _pick(report, lambda case: case.errored),
        "fixed": _pick(report, lambda case: case.fixed),
        "proposed": [(suite, case) for suite in report.suites for case in suite.proposed],
        "details": tables.detail_tables(ran),
    }


def _pick(report: Report, is_wanted: Callable[[CaseReport], bool]) -> list[tuple[SuiteReport, CaseReport]]:
    """Suites take turns, those that block first, so that a short list shows the worst cases of each."""
    lists = [
        [(suite, case) for case in sorted(filter(is_wanted, suite.cases), key=_worst_first)]
        for suite in sorted(report.suites, key=lambda suite: not suite.blocks)
    ]
    return [entry for entry in chain.from_iterable(zip_longest(*lists)) if entry]


def _worst_first(case: CaseReport) -> tuple[bool, float]:
    return not case.must_pass, case.pair[1] - case.pair[0] if case.pair else 0


def _short_contrast(case: CaseReport) -> str | None:
    """Two short outputs read best in one block: the base's lines removed, and the change's added."""
    if not case.base or not case.head or case.head.instruction:
        return None
    if len(case.base.output) + len(case.head.output) > _SHORT_OUTPUTS:
        return None
    sides = (("-", case.base.output), ("+", case.head.output))
    return "\n".join(f"{sign} {line}" for sign, output in sides for line in output.rstrip().split("\n"))


@functools.cache
def _template() -> jinja2.Template:
    def marked(function: Callable[..., str]) -> Callable[..., str]:
        return lambda *arguments, **options: _Markdown(function(*arguments, **options))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(templates_folder() / "report"),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, _Markdown) else escape.markdown_text(str(value), 120),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "prose": marked(escape.markdown_prose),
        "code": marked(escape.markdown_code),
        "block": marked(escape.markdown_block),
        "source": marked(_source),
        "table": marked(_table),
    }
    helpers = {
        "summary": summary,
        "plural": numbers.plural,
        "short_contrast": _short_contrast,
        "by_cause": explaining.by_cause,
    }
    return environment.get_template("comment.md.j2", globals=helpers)


def _source(source: SourceLine) -> str:
    place = escape.markdown_code(f"{source.path}:{source.line}")
    return f"[{place}]({source.link})" if _LINK.fullmatch(source.link) else place


def _table(table: tables.Table, limit: int) -> str:
    rows = table.rows
    if len(rows) > limit:  # the rows that matter go before the other repositories
        rows = tuple(row for row in rows if row.role != "group" or row.verdict)[:limit]
    lines = [
        [_stacked(header) for header in table.headers],
        [":--" if index < table.labels else "--:" for index in range(len(table.headers))],
        *(_cells(row, table.labels) for row in rows),
    ]
    text = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return text + (f"\n\n{len(table.rows) - len(rows):,} more rows are in the report." if rows != table.rows else "")


def _stacked(text: str) -> str:
    """A comment is narrow, so what is in brackets goes below, in one piece."""
    main, bracket, aside = escape.markdown_text(text, 80).partition(" (")
    return f"{main}<br><sub>({aside.replace(' ', '&nbsp;')}</sub>" if bracket else main


def _cells(row: tables.Row, labels: int) -> list[str]:
    cells = [escape.markdown_text(cell, 80) for cell in row.cells[:labels]] + list(map(_stacked, row.cells[labels:]))
    if row.role == "group":
        cells[0] = f"↳&nbsp;{cells[0]}"
    if row.role == "total":
        cells[0] = f"**{cells[0]}**"
    if row.verdict in (Verdict.REGRESSED, Verdict.UNMEASURED):
        cells[1] = f"**{cells[1]}**"
    return cells
