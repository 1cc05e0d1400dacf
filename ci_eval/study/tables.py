"""A study's tables as plain text, for the terminal and for study.html."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ci_eval.study import analysis
from ci_eval.study.analysis import BASELINES, COMPARED, Estimate, PairedDifference, estimate, select
from ci_eval.study.records import Study, StudyRun

_ABSENT = "–"
_DETAILS = {
    "line_coverage": "Lines %",
    "path_coverage": "Paths %",
    "lines_touched": "Lines run",
    "functions_touched": "Functions run",
    "suspected_bugs": "Suspected bugs",
    "confirmed_bugs": "Confirmed bugs",
    "similarity": "Similarity %",
    "flake_rate": "Flaky %",
}
_COSTS = {
    "cpu_seconds": "CPU s",
    "usd": "US$",
    "iterations": "Iterations",
    "coverage_per_minute": "Branch % a minute",
    "kills_per_dollar": "Kills a dollar",
    "seconds_to_95": "CPU s to 95%",
    "iterations_to_95": "Iterations to 95%",
}


@dataclass(frozen=True)
class StudyTable:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # so many columns hold words, and the rest numbers


def status(study: Study) -> str:
    counts = Counter(run.status for run in study.runs)
    rest = {"failed": counts["failed"], "skipped": counts["skipped"], "not run": study.planned - len(study.runs)}
    tail = "".join(f", {count} {name}" for name, count in rest.items() if count > 0)
    return f"{counts['finished']} of {study.planned} runs finished{tail}."


def scores(study: Study, budget: str) -> StudyTable:
    rows = [
        [name, str(len(runs)), *(_percent(estimate(runs, metric)) for metric in COMPARED), _mean(runs, "tests")]
        for name, runs in _by_strategy(study, budget)
    ]
    return StudyTable(f"Scores at {budget}", ["Strategy", "Runs", "Branches %", "Mutants %", "Tests"], rows)


def by_repository(study: Study, budget: str) -> StudyTable:
    names = [each.name for each in study.repositories if select(study.runs, phase="main", repository=each.name)]
    rows = [
        [
            name,
            *(" / ".join(_mean(select(runs, repository=each), metric, "%") for metric in COMPARED) for each in names),
        ]
        for name, runs in _by_strategy(study, budget)
    ]
    return StudyTable(f"Branches % / mutants % by repository at {budget}", ["Strategy", *names], rows)


def details(study: Study, budget: str) -> StudyTable:
    return _means(study, budget, "The suites", _DETAILS)


def costs(study: Study, budget: str) -> StudyTable:
    return _means(study, budget, "Costs", _COSTS)


def gains(study: Study, budget: str) -> StudyTable:
    return _compared(f"Gain over each baseline at {budget}", "Strategy", analysis.against_baselines(study, budget))


def against_random(study: Study, budget: str) -> StudyTable:
    runs = dict(_by_strategy(study, budget))
    rows = [
        [name, str(gain.gain.count), _points(gain.gain), _percent(analysis.time_to_match(own, runs["random"]))]
        for name, own in runs.items()
        if name != "random" and (gain := analysis.compare(name, own, "random", runs.get("random", ()), "quality"))
    ]
    headers = ["Strategy", "Pairs", "Quality points", "% of its CPU time to the same quality"]
    return StudyTable(f"Against random choice at {budget}", headers, rows)


def ablations(study: Study) -> StudyTable:
    return _compared("Ablations", "Change", analysis.against_main(study, "ablation"))


def transfer(study: Study) -> StudyTable:
    return _compared("Transfer, against starting afresh", "Policy", analysis.against_main(study, "transfer"))


def pilot(study: Study) -> StudyTable:
    runs = select(study.runs, phase="pilot")
    found = {(each.subject, budget): each for budget in study.budgets for each in analysis.pilot_gains(runs, budget)}
    rows = []
    for variant in dict.fromkeys(run.variant for run in runs):
        own = select(runs, variant=variant)
        cells = [
            _points(found[variant, budget].gain)
            if (variant, budget) in found
            else _percent(estimate(select(own, budget=budget), "quality"))
            for budget in study.budgets
        ]
        last = select(own, budget=study.budgets[-1])
        rows.append([variant, *cells, _mean(last, "suspected_bugs"), _mean(last, "similarity", "%")])
    title = "Pilot: quality % under the given weights, and the points that others gain"
    return StudyTable(title, ["Weights", *study.budgets, "Suspected bugs", "Similarity %"], rows)


def by_size(study: Study, size: str) -> StudyTable:
    names = {each.name for each in study.repositories if each.size == size}
    runs = [run for run in select(study.runs, phase="main") if run.repository in names]
    best = {(each.strategy, each.budget) for each in analysis.frontier(study, size, "cpu_seconds") if each.on_frontier}
    rows = [
        [
            name,
            str(len({run.repository for run in own})),
            *(
                _percent(estimate(select(own, budget=budget), "quality")) + " ◆" * ((name, budget) in best)
                for budget in study.budgets
            ),
            *(_mean(select(own, budget=study.budgets[-1]), metric) for metric in ("cpu_seconds", "usd")),
        ]
        for name in study.strategies
        if (own := select(runs, strategy=name))
    ]
    title = f"Quality % on {size} projects (◆ is on the frontier against CPU time)"
    return StudyTable(title, ["Strategy", "Projects", *study.budgets, "CPU s used", "US$ used"], rows)


def unfinished(study: Study) -> StudyTable:
    counts = Counter((run.status, run.repository, run.strategy, run.reason) for run in study.runs)
    rows = [[*key, str(count)] for key, count in counts.items() if key[0] != "finished"]
    return StudyTable(
        "Runs that count in no mean", ["Status", "Repository", "Strategy", "Cause", "Runs"], rows, labels=4
    )


def _by_strategy(study: Study, budget: str) -> list[tuple[str, list[StudyRun]]]:
    groups = [(name, select(study.runs, phase="main", strategy=name, budget=budget)) for name in study.strategies]
    return [(name, runs) for name, runs in groups if runs]


def _means(study: Study, budget: str, title: str, columns: dict[str, str]) -> StudyTable:
    rows = [
        [name, *(_mean(runs, metric, header) for metric, header in columns.items())]
        for name, runs in _by_strategy(study, budget)
    ]
    return StudyTable(f"{title} at {budget}", ["Strategy", *columns.values()], rows)


def _compared(title: str, first: str, family: Sequence[PairedDifference]) -> StudyTable:
    found = {(each.subject, each.baseline, each.metric): each for each in family}
    rows = []
    for subject, baseline in dict.fromkeys((each.subject, each.baseline) for each in family):
        pair = [found.get((subject, baseline, metric)) for metric in COMPARED]
        cells = [
            cell
            for each in pair
            for cell in ([_points(each.gain), f"{each.cliffs_delta:+.2f}", _p(each)] if each else [_ABSENT] * 3)
        ]
        rows.append([subject, baseline, str(max(each.gain.count for each in pair if each)), *cells])
    against = "Over" if any(each.baseline in BASELINES for each in family) else "Strategy"
    return StudyTable(
        title, [first, against, "Pairs", "Branch points", "δ", "p", "Mutant points", "δ", "p"], rows, labels=2
    )


def _mean(runs: Sequence[StudyRun], metric: str, header: str = "") -> str:
    values = [value for run in runs if (value := run.metrics.get(metric)) is not None]
    if not values:
        return _ABSENT
    mean = sum(values) / len(values) * (100 if "%" in header.replace("95%", "") else 1)
    return f"{mean:,.0f}" if mean >= 1000 or mean == 0 else f"{mean:.5f}" if metric == "usd" else f"{mean:.1f}"


def _percent(found: Estimate | None) -> str:
    return _spelt(found, ".1f") if found else _ABSENT


def _points(found: Estimate) -> str:
    return _spelt(found, "+.1f")


def _spelt(found: Estimate, style: str) -> str:
    mean, *ends = (format(100 * value, style) for value in (found.mean, *(found.interval or ())))
    return f"{mean} [{ends[0]}, {ends[1]}]" if ends else mean


def _p(comparison: PairedDifference) -> str:
    return "<0.001" if comparison.corrected_p < 0.001 else f"{comparison.corrected_p:.3f}"
