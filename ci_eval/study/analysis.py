"""From runs to estimates. Only runs that finished count, and only against a partner that finished too."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from ci_eval.study.records import Study, StudyRun
from ci_eval.study.statistics import bootstrap_interval, cliffs_delta, holm, pareto_frontier, signed_rank_p

BASELINES = ("b0", "b1", "b2", "random")
COMPARED = ("branch_coverage", "mutation_score")
# The pilot's first candidate: the weights that the study file gives.
GIVEN = "given"


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: tuple[float, float] | None
    count: int


@dataclass(frozen=True, kw_only=True)
class PairedDifference:
    """One set of runs less another, paired by repository, budget and seed."""

    subject: str
    baseline: str
    budget: str
    metric: str
    gain: Estimate
    cliffs_delta: float
    p: float
    corrected_p: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a strategy at a budget lies between cost and quality."""

    strategy: str
    budget: str
    cost: float
    quality: float
    on_frontier: bool = False


def select(runs: Iterable[StudyRun], **wanted: Any) -> list[StudyRun]:
    return [
        run
        for run in runs
        if run.status == "finished" and all(getattr(run, name) == value for name, value in wanted.items())
    ]


def estimate(runs: Iterable[StudyRun], metric: str) -> Estimate | None:
    """The interval is over seeds: it holds for these repositories, not for others like them."""
    groups = defaultdict(list)
    for run in runs:
        if (value := run.metrics.get(metric)) is not None:
            groups[run.repository].append(value)
    values = [value for group in groups.values() for value in group]
    return Estimate(fmean(values), bootstrap_interval(*groups.values()), len(values)) if values else None


def compare(
    subject: str, ours: Sequence[StudyRun], baseline: str, theirs: Sequence[StudyRun], metric: str
) -> PairedDifference | None:
    partners = {(run.repository, run.budget, run.seed): run.metrics.get(metric) for run in theirs}
    pairs = defaultdict(list)
    for run in ours:
        one, other = run.metrics.get(metric), partners.get((run.repository, run.budget, run.seed))
        if one is not None and other is not None:
            pairs[run.repository].append((one, other))
    differences = [one - other for group in pairs.values() for one, other in group]
    if not differences:
        return None
    return PairedDifference(
        subject=subject,
        baseline=baseline,
        budget=ours[0].budget,
        metric=metric,
        gain=Estimate(fmean(differences), bootstrap_interval(differences), len(differences)),
        # Within each repository, or the gaps between repositories would drown the effect.
        cliffs_delta=fmean(cliffs_delta(*zip(*group, strict=True)) for group in pairs.values()),
        p=signed_rank_p(differences),
    )


def corrected(family: Iterable[PairedDifference | None]) -> list[PairedDifference]:
    found = [each for each in family if each]
    return [replace(each, corrected_p=p) for each, p in zip(found, holm([each.p for each in found]), strict=True)]


def against_baselines(study: Study, budget: str) -> list[PairedDifference]:
    runs = {name: select(study.runs, phase="main", strategy=name, budget=budget) for name in study.strategies}
    return corrected(
        compare(name, runs[name], baseline, runs[baseline], metric)
        for baseline in BASELINES
        if baseline in runs
        for name in study.strategies
        if name not in BASELINES
        for metric in COMPARED
    )


def time_to_match(ours: Sequence[StudyRun], theirs: Sequence[StudyRun]) -> Estimate | None:
    """Our CPU time over theirs, to the final quality of whichever of a pair ends lower. The mean is geometric."""

    def seconds_to(run: StudyRun, goal: float) -> float:
        return next(each.cpu_seconds for each in run.curve if each.quality >= goal)

    partners = {(run.repository, run.budget, run.seed): run for run in theirs if run.curve}
    logarithms = []
    for run in ours:
        if run.curve and (other := partners.get((run.repository, run.budget, run.seed))):
            goal = min(run.curve[-1].quality, other.curve[-1].quality)
            if seconds_to(run, goal) and seconds_to(other, goal):
                logarithms.append(math.log(seconds_to(run, goal) / seconds_to(other, goal)))
    if not logarithms:
        return None
    ends = bootstrap_interval(logarithms)
    return Estimate(math.exp(fmean(logarithms)), ends and (math.exp(ends[0]), math.exp(ends[1])), len(logarithms))


def against_main(study: Study, phase: str) -> list[PairedDifference]:
    """Each ablation, or each use of a policy from elsewhere, less the main phase's run of the same strategy."""
    groups = defaultdict(list)
    for run in select(study.runs, phase=phase):
        groups[f"{run.variant}, on {run.repository}" if phase == "transfer" else run.variant, run.strategy].append(run)
    family = [
        compare(label, runs, strategy, select(study.runs, phase="main", strategy=strategy), metric)
        for (label, strategy), runs in groups.items()
        for metric in COMPARED
    ]
    if phase == "ablation" and groups:
        (_, ablated), sample = next(iter(groups.items()))
        places = {(run.repository, run.budget) for runs in groups.values() for run in runs}
        main = [run for run in select(study.runs, phase="main") if (run.repository, run.budget) in places]
        family += [
            compare(f"swapped for {name}", select(main, strategy=name), ablated, select(main, strategy=ablated), metric)
            for name in study.strategies
            if name not in (*BASELINES, sample[0].strategy)
            for metric in COMPARED
        ]
    return corrected(family)


def pilot_gains(runs: Sequence[StudyRun], budget: str) -> list[PairedDifference]:
    pilot = select(runs, phase="pilot", budget=budget)
    return corrected(
        compare(variant, select(pilot, variant=variant), GIVEN, select(pilot, variant=GIVEN), "quality")
        for variant in dict.fromkeys(run.variant for run in pilot)
        if variant != GIVEN
    )


def frontier(study: Study, size: str, cost: str) -> list[Place]:
    """Of the strategies that finished on every repository of one size that any did, so that the means compare."""
    names = {each.name for each in study.repositories if each.size == size}
    runs = [run for run in select(study.runs, phase="main") if run.repository in names]
    groups: Mapping[tuple[str, str], list[StudyRun]] = {
        (strategy, budget): group
        for strategy in study.strategies
        for budget in study.budgets
        if (group := select(runs, strategy=strategy, budget=budget))
    }
    everywhere = {run.repository for run in runs}
    places = [
        Place(
            strategy=strategy,
            budget=budget,
            cost=fmean(run.metrics.get(cost) or 0.0 for run in group),
            quality=fmean(run.metrics.get("quality") or 0.0 for run in group),
        )
        for (strategy, budget), group in groups.items()
        if {run.repository for run in group} == everywhere
    ]
    best = pareto_frontier([(place.cost, place.quality) for place in places])
    return [replace(place, on_frontier=number in best) for number, place in enumerate(places)]


def with_gains(runs: Sequence[StudyRun]) -> tuple[StudyRun, ...]:
    """Each run of the main phase with its gain over each baseline's run of the same repository, budget and seed."""
    main = {run.key: run for run in select(runs, phase="main")}

    def gains(run: StudyRun) -> dict[str, float | None]:
        found: dict[str, float | None] = {}
        for baseline in BASELINES:
            other = main.get(("main", "", run.repository, baseline, run.budget, run.seed))
            for metric in ("line_coverage", "path_coverage", *COMPARED) if other else ():
                one, two = run.metrics.get(metric), other.metrics.get(metric) if other else None
                if one is not None and two is not None:
                    found[f"{metric}_over_{baseline}"] = round(one - two, 6)
        return found

    return tuple(
        run.model_copy(update={"metrics": run.metrics | gains(run)}) if run.key in main else run for run in runs
    )
