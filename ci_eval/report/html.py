"""report.html: one file that needs no network. The summary is plain HTML; a script draws the cases and charts."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from ci_eval.report import curves, explaining, summary, tables
from ci_eval.report.conduct import conduct_tables
from ci_eval.report.escape import printable
from ci_eval.report.grids import grid_tables
from ci_eval.report.numbers import dollars, duration, plural
from ci_eval.results import CaseReport, CaseResult, Outcome, Report, Spend, SuiteReport, TrialStep
from ci_eval.shipped_files import templates_folder

_SCRIPTS = ("elements.js", "diff.js", "transcript.js", "chart.js", "cases.js", "page.js")
_SMALLEST_SCALE = 0.05


def render_html(report: Report) -> str:
    folder = templates_folder() / "report"
    style = (folder / "report.css").read_text(encoding="utf-8")
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    scores = tables.score_table(report)
    return _template().render(
        report=report,
        scores=scores,
        scale=_scale(scores.rows),
        costs=tables.cost_tables(report),
        conduct=conduct_tables(report),
        grids=grid_tables(report),
        remarks=[
            (suite.name, list(map(explaining.first_line, found)))
            for suite in report.suites
            if (found := summary.remarks(report, suite))
        ],
        logs=explaining.logs_of(report),
        details=tables.detail_tables(report.affected),
        style=Markup(style),
        script=Markup(script),
        # Even a slip in escaping could then neither run nor load anything.
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:",
        data=Markup(json.dumps(_data(report), separators=(",", ":")).replace("<", "\\u003c")),
    )


def _scale(rows: Sequence[tables.Row]) -> float:
    """The largest difference that the plot of the intervals must show."""
    ends = [abs(end) for row in rows if row.scores for end in (*(row.scores.interval or ()), row.scores.delta or 0)]
    return max([_SMALLEST_SCALE, *ends])


def _data(report: Report) -> dict[str, Any]:
    cases = [
        _case(report, suite, case, is_proposed)
        for suite in report.suites
        for is_proposed, group in ((False, suite.cases), (True, suite.proposed))
        for case in group
    ]
    charts = [chart for suite in report.suites for chart in curves.suite_charts(suite)]
    return {"cases": cases, "curves": charts, "history": curves.history_charts(report)}


def _case(report: Report, suite: SuiteReport, case: CaseReport, is_proposed: bool) -> dict[str, Any]:
    return {
        "id": printable(case.id),
        "suite": printable(suite.name),
        "state": "proposed" if is_proposed else _state(case),
        "scores": summary.case_scores(case),
        "tags": [printable(f"{name}: {value}") for name, value in case.labels.items()] + ["must pass"] * case.must_pass,
        "redraws": [f"{redraw.base:g} → {redraw.head:g}" for redraw in case.redraws],
        "rerun": printable(summary.rerun_command(report, suite, case) or ""),
        "base": _side(case.base),
        "head": _side(case.head),
        "expected": printable(case.head.expected if case.head else ""),
        "asked": printable(case.asked),
        "source": printable(f"{case.source.path}:{case.source.line}" if case.source else ""),
        "charts": curves.case_charts([case]),
        **_trials(case),
    }


def _trials(case: CaseReport) -> dict[str, Any]:
    if not (case.head and (case.head.instruction or any(each.steps for each in (case.base, case.head) if each))):
        return {}
    sides = (("Base", case.base), ("Change" if case.base else "Transcript", case.head))
    transcripts = [
        {"title": f"{name}: {_spent(result.cost)}", "steps": list(map(_step, result.steps))}
        for name, result in sides
        if result
    ]
    return {"instruction": printable(case.head.instruction), "transcripts": transcripts}


def _step(step: TrialStep) -> dict[str, Any]:
    texts = {"seen": printable(step.seen), "said": printable(step.said), "tools": list(map(printable, step.tools))}
    return {**texts, "cost": _spent(step.cost)}


def _spent(cost: Spend) -> str:
    return f"{dollars(cost.usd)} · {plural(cost.tokens, 'token')} · {duration(cost.seconds)}"


def _state(case: CaseReport) -> str:
    if case.broke or case.fixed:
        return "broke" if case.broke else "fixed"
    if case.errored:
        return "errored"
    if case.skipped or case.head is None:
        return "skipped"
    return "passing" if case.head.outcome is Outcome.PASSED else "failing"


def _side(result: CaseResult | None) -> dict[str, str] | None:
    if result is None:
        return None
    return {name: printable(text) for name in ("outcome", "output", "reason", "log") if (text := getattr(result, name))}


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _prose(text: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = printable(text).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(templates_folder() / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["prose"] = _prose
    return environment.get_template("report.html.j2", globals={"summary": summary})
