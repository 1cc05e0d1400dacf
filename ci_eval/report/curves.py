"""What report.html draws as lines: the optimizer's progress, and the history."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ci_eval.report.escape import printable
from ci_eval.results import CaseReport, CaseResult, Report, SuiteReport

Chart = dict[str, Any]

_METRICS = ("mutation_score", "branch_coverage", "line_coverage")


def suite_charts(suite: SuiteReport) -> list[Chart]:
    """The mean over the suite's modules and seeds."""
    return case_charts(suite.cases, f"{printable(suite.name)}: ")


def case_charts(cases: Sequence[CaseReport], prefix: str = "") -> list[Chart]:
    # As in the table, both sides are averaged over the same cases.
    cases = [case for case in cases if case.pair] or cases
    sides = {"base": [case.base for case in cases], "head": [case.head for case in cases]}
    charts = []
    for metric in _METRICS:
        curves = {side: curve for side, results in sides.items() if (curve := _mean_curve(results, metric))}
        names = {"base": "base", "head": "change" if "base" in curves else "at the end"}
        series = [
            {
                "side": side,
                "name": names[side],
                "points": [{"y": round(y, 4), "label": f"iteration {n}"} for n, y in enumerate(curve, start=1)],
            }
            for side, curve in curves.items()
        ]
        if series:
            last = str(max(map(len, curves.values())))
            charts.append(
                {
                    "title": prefix + metric.replace("_", " ") + (", mean of the cases" if len(cases) > 1 else ""),
                    "from": "iteration 1",
                    "to": last,
                    "series": series,
                }
            )
    return charts


def _mean_curve(results: Sequence[CaseResult | None], metric: str) -> list[float]:
    """A run that stopped sooner than the others keeps its last value."""
    curves = [curve for result in results if result and (curve := result.curve(metric))]
    length = max(map(len, curves), default=0)
    return [fmean(curve[min(step, len(curve) - 1)] for curve in curves) for step in range(length)]


def history_charts(report: Report) -> list[Chart]:
    charts = []
    for suite in report.suites:
        runs = [point for point in report.history if suite.name in point.scores]
        points = [
            {
                "y": run.scores[suite.name],
                "label": printable(f"{run.time[:10]}, {run.commit[:7]}{', fresh samples' if run.fresh else ''}"),
                "hollow": run.fresh,
            }
            for run in runs
        ]
        if len(runs) > 1:
            first, last = (printable(run.time[:10]) for run in (runs[0], runs[-1]))
            series = [{"side": "head", "name": "latest", "points": points}]
            charts.append({"title": printable(suite.name), "from": first, "to": last, "series": series})
    return charts
