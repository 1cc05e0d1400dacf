"""What a run would do and at most cost. It finds the cases, which may set repositories up, but calls no model."""

from __future__ import annotations

from contextlib import ExitStack

from ci_eval.results import Cap, Change, Record, Spend
from ci_eval.run.context import open_context
from ci_eval.run.lab import Lab
from ci_eval.run.plan import make_plan
from ci_eval.run.prepare import arrange_trials
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.sides import read_sides
from ci_eval.run.trial import Trial


class ShownPrompt(Record):
    case: str
    side: str
    system: str | None
    text: str


class SuitePreview(Record):
    name: str
    runs: bool
    why: str
    changes: tuple[Change, ...]
    cases: int = 0
    # With nothing cached, every reply at its limit, and no retry or fresh sample.
    worst: Spend = Spend()
    prompts: tuple[ShownPrompt, ...] = ()


class Preview(Record):
    cap: Cap
    obstacle: str
    suites: tuple[SuitePreview, ...]


def preview(request: RunRequest, progress: Progress) -> Preview:
    sides = read_sides(request)
    plan = make_plan(sides, request)
    with open_context(plan.cap, plan.sandbox, request, progress) as context, ExitStack() as stack:
        arranged = arrange_trials(plan.entries, Lab(context, stack), request)
        suites = tuple(
            _of_trial(each, request)
            if isinstance(each, Trial)
            else SuitePreview(name=each.name, runs=False, why=each.cause, changes=each.changes)
            for each in arranged
        )
    return Preview(cap=plan.cap, obstacle=sides.obstacle, suites=suites)


def _of_trial(trial: Trial, request: RunRequest) -> SuitePreview:
    parts = [part for part in (trial, trial.proposal) if part]
    worst, shown = Spend(), []
    for part in parts:
        for side, index in part.pending():
            case, subject = part.cases[index], part.subjects[side]
            prompts = part.bench.prompts(case, subject)
            if subject.model:
                worst = sum(map(subject.model.worst_cost, prompts), worst)
            if prompts and (index == 0 or request.cases):
                shown.append(ShownPrompt(case=case.id, side=side, system=prompts[0].system, text=prompts[0].text))
    return SuitePreview(
        name=trial.report.name,
        runs=True,
        why=trial.report.cause or "Its subject differs from the base's.",
        changes=trial.report.changes,
        cases=sum(len(part.cases) for part in parts),
        worst=worst,
        prompts=tuple(shown),
    )
