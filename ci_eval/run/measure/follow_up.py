"""Spends what is left of the budget where it decides something: fresh samples, a drifted base, and the culprit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ci_eval.cache import digest
from ci_eval.errors import CiEvalError
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import fingerprint
from ci_eval.results import CaseReport, Change, PartKind, Redraw, Verdict
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.suite_run import SuiteRun
from ci_eval.run.plan.planned import Compare
from ci_eval.suites.base import Subject

_BLAME_CASES = 30


def has_old_base(run: SuiteRun, runner: CaseRunner, started: float) -> bool:
    """Whether the base was first sampled by an earlier run than the change. A rerun gets the same answer."""

    def first(key: str) -> float:
        return float(runner.context.cache.fetch("first-sampled", key, lambda: started))

    # A base whose variables are new to the cache still has old replies for the cases that kept theirs.
    times = {
        side: (first(_without_variables(each)), first(digest("whole", fingerprint(each.parts))))
        for side, each in run.case_set.subjects.items()
    }
    return "base" in times and times["base"][0] < times["head"][1]


def redraw(run: SuiteRun, runner: CaseRunner) -> list[CaseReport]:
    """The run's cases, with as many fresh samples as the gate asks for and the budget allows."""
    cases = run.case_reports()
    while wanted := run.gate.wants_redraw(cases):
        runner.context.announce(f"{run.name}: sampling {len(wanted)} cases again")
        places = _places(cases, wanted)
        requests = [
            run.case_set.request(side, place, run.case_set.samples[side].again(len(cases[place].redraws) + 1))
            for place in places
            for side in ("base", "head")
        ]
        results = runner.attempt_all(requests)
        drawn = 0
        for place, base, head in zip(places, results[::2], results[1::2], strict=True):
            if base.measured and head.measured:
                redraws = (*cases[place].redraws, Redraw(base=base.score, head=head.score))
                cases[place] = cases[place].model_copy(update={"redraws": redraws})
                drawn += 1
        if not drawn:
            break
    return cases


def drifted_sample(run: SuiteRun, cases: Sequence[CaseReport], runner: CaseRunner) -> SampleId | None:
    """If the base, sampled today, fails enough of the broken cases to undo the verdict: a sample to remeasure it by."""
    sample = run.case_set.samples["base"].today(fingerprint(run.case_set.subjects["head"].parts))
    places = _places(cases, [case for case in cases if case.broke])
    runner.context.announce(f"{run.name}: checking the cached base on {len(places)} broken cases")
    results = runner.attempt_all([run.case_set.request("base", place, sample) for place in places])
    today, worse = list(cases), 0
    for place, result in zip(places, results, strict=True):
        if result.measured and result.score < (cases[place].pair or (0,))[0]:
            today[place] = today[place].model_copy(update={"base": result, "redraws": ()})
            worse += 1
    # About as many cases break by luck as are fixed by it, and those may fail again with no drift at all.
    lucky = sum(case.fixed for case in cases)
    # These samples only raise the alarm. Judging by them would be biased, as only the broken cases got a second try.
    is_undone = worse > lucky + math.sqrt(lucky) and run.gate.decide(today).verdict is not Verdict.REGRESSED
    return sample if is_undone else None


def find_culprit(run: SuiteRun, planned: Compare, cases: Sequence[CaseReport], runner: CaseRunner) -> Change | None:
    """Of several changed parts, the one whose reversal wins back most of what broke, and more than any other's."""
    base, head = run.case_set.subjects["base"], run.case_set.subjects["head"]
    edits = zip(planned.heading.changes, planned.edits, strict=True)
    hybrids = {change: hybrid for change, edit in edits if (hybrid := head.with_part_of(base, edit.part))}
    places = _places(cases, [case for case in cases if case.broke][:_BLAME_CASES])
    if len(hybrids) < 2 or not places:
        return None
    runner.context.announce(f"{run.name}: undoing each part of the change in turn")
    before, after = (fmean(scores) for scores in zip(*(cases[place].pair or () for place in places), strict=True))
    regained = {}
    for change, hybrid in hybrids.items():
        try:
            runner.resources.responder(hybrid)
        except CiEvalError:
            return None
        results = runner.attempt_all([replace(run.case_set.request("head", place), subject=hybrid) for place in places])
        if not all(result.measured for result in results):
            return None
        regained[change] = (fmean(result.score for result in results) - after) / (before - after)
    best, second = sorted(regained, key=regained.__getitem__, reverse=True)[:2]
    return best if regained[best] >= 0.5 and regained[best] > regained[second] else None


def _without_variables(subject: Subject) -> str:
    return fingerprint(part for part in subject.parts if part.kind is not PartKind.VARIABLES)


def _places(cases: Sequence[CaseReport], chosen: Sequence[CaseReport]) -> list[int]:
    # By identity, as a testbed file can hold one hole several times.
    wanted = set(map(id, chosen))
    return [place for place, case in enumerate(cases) if id(case) in wanted]
