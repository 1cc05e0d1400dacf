"""Where the marks of a study's charts go. The page's template draws them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ci_eval.study.analysis import frontier, select
from ci_eval.study.records import Study, StudyRun

LEFT, RIGHT, TOP, BOTTOM = 40, 345, 10, 195
_SAMPLES = 40


@dataclass(frozen=True)
class ChartPoint:
    series: int  # the strategy's place in the study, which picks its colour; -1 is the frontier
    label: str
    points: Sequence[tuple[float, float]]  # a line, or one dot


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    marks: Sequence[ChartPoint]


def learning_curves(study: Study) -> list[Chart]:
    """The mean over seeds at the last budget. A run that stopped early keeps its last value."""
    charts = []
    for repository in study.repositories:
        runs = select(study.runs, phase="main", repository=repository.name, budget=study.budgets[-1])
        longest = max((point.cpu_seconds for run in runs for point in run.curve), default=0)
        times = [longest * step / _SAMPLES for step in range(_SAMPLES + 1)]
        for metric, title in (("branch_coverage", "branches"), ("mutation_score", "mutants")) if longest else ():
            marks = [
                ChartPoint(series, name, [(time, fmean(_value_at(run, time, metric) for run in own)) for time in times])
                for series, name in enumerate(study.strategies)
                if (own := select(runs, strategy=name))
            ]
            charts.append(_scaled(f"{repository.name}: {title}", "CPU seconds", marks))
    return charts


def frontiers(study: Study) -> list[Chart]:
    charts = []
    for size in dict.fromkeys(each.size for each in study.repositories):
        for cost, label in (("cpu_seconds", "CPU seconds"), ("usd", "US dollars")):
            places = frontier(study, size, cost)
            if any(place.cost for place in places):
                best = sorted((place.cost, place.quality) for place in places if place.on_frontier)
                dots = [
                    ChartPoint(
                        study.strategies.index(place.strategy),
                        f"{place.strategy} at {place.budget}: {place.quality:.1%} for {place.cost:.3g}",
                        [(place.cost, place.quality)],
                    )
                    for place in places
                ]
                charts.append(_scaled(f"Quality on {size} projects", label, [ChartPoint(-1, "frontier", best), *dots]))
    return charts


def _value_at(run: StudyRun, time: float, metric: str) -> float:
    return next((getattr(point, metric) for point in reversed(run.curve) if point.cpu_seconds <= time + 1e-9), 0.0)


def _ticks(largest: float) -> list[float]:
    largest = max(largest, 1e-9)
    unit = 10 ** math.floor(math.log10(largest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= largest * (1 - 1e-9))
    return [step * number for number in range(math.ceil(largest / step - 1e-9) + 1)]


def _scaled(title: str, x_label: str, marks: Sequence[ChartPoint]) -> Chart:
    across = _ticks(max(x for mark in marks for x, _ in mark.points))
    up = _ticks(max(0.05, *(y for mark in marks for _, y in mark.points)))

    def place(x: float, y: float) -> tuple[float, float]:
        return round(LEFT + (RIGHT - LEFT) * x / across[-1], 1), round(BOTTOM - (BOTTOM - TOP) * y / up[-1], 1)

    return Chart(
        title,
        x_label,
        [(place(x, 0)[0], f"{x:.10f}".rstrip("0").rstrip(".")) for x in across],
        [(place(0, y)[1], f"{y:.0%}") for y in up],
        [ChartPoint(mark.series, mark.label, [place(*point) for point in mark.points]) for mark in marks],
    )
