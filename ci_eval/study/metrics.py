"""From the optimizer's results on a repository's modules to one run's metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from ci_eval.study.design import BudgetLevel
from ci_eval.study.records import Point
from ci_eval.testgen.marks import Mark
from ci_eval.testgen.result import LoopResult, Step

_SCORES = ("line_coverage", "branch_coverage", "path_coverage", "mutation_score")


@dataclass(frozen=True)
class _Moment:
    iterations: int
    cpu_seconds: float
    usd: float
    scores: Mapping[str, float]

    def fits(self, budget: BudgetLevel) -> bool:
        used = ((self.iterations, budget.iterations), (self.cpu_seconds, budget.cpu_seconds), (self.usd, budget.usd))
        return all(limit is None or amount <= limit for amount, limit in used)


def measure(
    results: Sequence[LoopResult], budget: BudgetLevel, marks: Mapping[str, Mark], *, is_whole: bool
) -> tuple[dict[str, float | None], tuple[Point, ...]]:
    """A batch that ends past the budget does not count, or long batches would be given more time than short ones.

    What is known only of the final suite is given only for the budget that was run `is_whole`.
    """
    totals = {name: sum(result.tallies[name][1] for result in results) for name in _SCORES}
    moments = [moment for moment in _moments(results, totals) if moment.fits(budget)]
    last = moments[-1]
    scores = dict(last.scores)
    if is_whole:  # flaky tests have been dropped since
        scores = {
            name: min(scores[name], _pooled([each.score(name) for each in results], results, name)) for name in scores
        }
    near = next(each for each in moments if each.scores["branch_coverage"] >= 0.95 * last.scores["branch_coverage"])
    has_coverage = last.scores["branch_coverage"] > 0
    metrics: dict[str, float | None] = {
        **scores,
        "quality": (scores["branch_coverage"] + scores["mutation_score"]) / 2,
        "lines_touched": round(scores["line_coverage"] * totals["line_coverage"]),
        "iterations": last.iterations,
        "cpu_seconds": last.cpu_seconds,
        "usd": last.usd,
        "coverage_per_minute": _ratio(60 * scores["branch_coverage"], last.cpu_seconds),
        "kills_per_dollar": _ratio(scores["mutation_score"] * totals["mutation_score"], last.usd),
        "seconds_to_95": near.cpu_seconds if has_coverage else None,
        "iterations_to_95": near.iterations if has_coverage else None,
    }
    if is_whole:
        states = [marks.get(bug.id) for result in results for bug in result.bugs]
        flaky, rerun = (sum(result.counts.get(name, 0) for result in results) for name in ("flaky", "rerun"))
        metrics |= {
            "tests": sum(result.tests for result in results),
            "functions_touched": sum(result.functions_touched for result in results),
            "suspected_bugs": states.count(None),
            "confirmed_bugs": states.count("confirmed"),
            "similarity": fmean(each.similarity for each in results),
            "flake_rate": _ratio(flaky, rerun),
        }
    changes = [now for before, now in pairwise(moments) if now.scores != before.scores or now is last]
    curve = tuple(
        Point(
            each.iterations,
            round(each.cpu_seconds, 3),
            round(each.usd, 7),
            *(round(each.scores[name], 4) for name in ("branch_coverage", "mutation_score")),
        )
        for each in changes
    )
    return {name: value and round(value, 7) for name, value in metrics.items()}, curve if is_whole else ()


def _moments(results: Sequence[LoopResult], totals: Mapping[str, float]) -> list[_Moment]:
    """As if the modules had been worked on side by side, each at the pace of its share of the budget."""
    moments = [_Moment(0, 0.0, 0.0, {name: 0.0 if total else 1.0 for name, total in totals.items()})]
    latest: dict[int, Step] = {}
    steps = [(step.cost, step.iteration, place) for place, result in enumerate(results) for step in result.curve]
    for _, iteration, place in sorted(steps):
        latest[place] = results[place].curve[iteration - 1]
        shares = {name: [getattr(latest.get(place), name, 0.0) for place in range(len(results))] for name in _SCORES}
        moments.append(
            _Moment(
                iterations=sum(step.iteration for step in latest.values()),
                cpu_seconds=sum(step.cpu_seconds for step in latest.values()),
                usd=sum(step.usd for step in latest.values()),
                scores={name: _pooled(shares[name], results, name) for name in _SCORES},
            )
        )
    return moments


def _pooled(shares: Sequence[float], results: Sequence[LoopResult], name: str) -> float:
    wholes = [result.tallies[name][1] for result in results]
    return fmean(shares, wholes) if sum(wholes) else 1.0


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
