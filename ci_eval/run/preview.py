"""What a run would do and at most cost. It finds the cases, which may set repositories up, but calls no model."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import product

from ci_eval.results import Cap, Change, Record, Spend
from ci_eval.run.context import open_context
from ci_eval.run.measure.prepare import ReadySuite, find_cases
from ci_eval.run.measure.resources import OpenResources
from ci_eval.run.plan.configs import read_configs
from ci_eval.run.plan.planned import Alone, Final, Propose
from ci_eval.run.plan.planner import make_plan
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.verdict import ONLY_THE_YARDSTICK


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
    # With nothing cached, every reply at its limit, and no failed call or fresh sample. None if only the cap bounds it.
    worst: Spend | None = Spend()
    prompts: tuple[ShownPrompt, ...] = ()


class Preview(Record):
    cap: Cap
    obstacle: str
    suites: tuple[SuitePreview, ...]


def preview(request: RunRequest, progress: Progress) -> Preview:
    configs = read_configs(request)
    plan = make_plan(configs, request)
    with open_context(plan.cap, plan.trust, request, progress) as context, ExitStack() as stack:
        found = find_cases(plan.entries, OpenResources(context, stack), request)
        suites = tuple(
            SuitePreview(name=each.heading.name, runs=False, why=each.cause, changes=each.heading.changes)
            if isinstance(each, Final)
            else _of_suite(each, request)
            for each in found
        )
    return plan.trust.secrets.mask_record(Preview(cap=plan.cap, obstacle=configs.obstacle, suites=suites))


def _of_suite(suite: ReadySuite, request: RunRequest) -> SuitePreview:
    worst, shown, planned = Spend(), [], suite.planned
    for part in (suite.gating, suite.proposed):
        for (index, case), (side, subject) in product(enumerate(part.cases), part.subjects.items()):
            prompts = part.evaluator.prompts(case, subject)
            if subject.responder:
                worst = sum(map(subject.responder.worst_cost, prompts), worst)
            if prompts and (index == 0 or request.cases):
                text = subject.question(prompts[0])
                shown.append(ShownPrompt(case=case.id, side=side, system=prompts[0].system, text=text))
    why = ONLY_THE_YARDSTICK if isinstance(planned, Propose) else "Its subject differs from the base's."
    return SuitePreview(
        name=planned.heading.name,
        runs=True,
        why=planned.missing_base.cause if isinstance(planned, Alone) else why,
        changes=planned.heading.changes,
        cases=len(suite.gating.cases) + len(suite.proposed.cases),
        worst=worst if planned.head.suite.options.limits_calls else None,
        prompts=tuple(shown),
    )
