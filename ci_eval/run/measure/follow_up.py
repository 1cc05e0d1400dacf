"""Spends what is left of the budget where it decides something: fresh samples, and the culprit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ci_eval.errors import CiEvalError
from ci_eval.results import CaseReport, Change, Redraw
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.suite_run import SuiteRun
from ci_eval.run.plan.planned import Compare

_BLAME_CASES = 30


def redraw(run: SuiteRun, runner: CaseRunner) -> list[CaseReport]:
    """The run's cases, with as many fresh samples as the gate asks for and the budget allows."""
    cases = run.case_reports()
    while (wanted := _places(cases, run.gate.wants_redraw(cases))) and sample_again(run, cases, wanted, runner):
        pass
    return cases


def sample_again(run: SuiteRun, cases: list[CaseReport], places: Sequence[int], runner: CaseRunner) -> bool:
    """Adds a fresh sample of both sides to each of those `cases`. False if none could be drawn."""
    turn = max((len(cases[place].redraws) for place in places), default=0) + 1
    runner.context.announce(f"{run.name}: sampling {len(places)} cases again to rule out luck, round {turn}")
    requests = [
        run.case_set.request(side, place, run.case_set.samples[side].again(len(cases[place].redraws) + 1))
        for place in places
        for side in ("base", "head")
    ]
    results = runner.attempt_all(requests)
    drawn = False
    for place, base, head in zip(places, results[::2], results[1::2], strict=True):
        if base.measured and head.measured:
            checks = {name: (each.score, head.checks[name].score) for name, each in base.checks.items()}
            redraws = (*cases[place].redraws, Redraw(base=base.score, head=head.score, checks=checks))
            cases[place], drawn = cases[place].model_copy(update={"redraws": redraws}), True
    return drawn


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


def _places(cases: Sequence[CaseReport], chosen: Sequence[CaseReport]) -> list[int]:
    # By identity, as a testbed file can hold one hole several times.
    wanted = set(map(id, chosen))
    return [place for place, case in enumerate(cases) if id(case) in wanted]
