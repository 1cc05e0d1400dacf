"""Takes the planned suites through their cases, their follow-up and then their proposed cases."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ci_eval.gate.checks import SuiteGate
from ci_eval.run.measure import old_base
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.execution import execute, execute_until_current
from ci_eval.run.measure.measurements import GatingResults, Measurements
from ci_eval.run.measure.prepare import ReadySuite, prepare
from ci_eval.run.measure.resources import OpenResources
from ci_eval.run.measure.settling import SettlingSuite, settle_together
from ci_eval.run.measure.suite_run import SuiteRun
from ci_eval.run.plan.planned import Compare, Final, PlannedSuite
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.sharing import Sharing


def measure(
    entries: Sequence[PlannedSuite], resources: OpenResources, request: RunRequest, progress: Progress
) -> list[Measurements | Final]:
    started, runner = time.time(), CaseRunner(resources)
    prepared = prepare(entries, resources, request)
    suites = [each for each in prepared if isinstance(each, ReadySuite)]
    compared = {number: each.planned.heading for number, each in enumerate(suites) if isinstance(each.planned, Compare)}
    sharing = Sharing(compared)
    runs = [SuiteRun(each.planned.heading.name, each.gating, _gate(each, sharing, request), runner) for each in suites]
    have_old_base = [old_base.has_old_base(run, runner, started) for run in runs]
    runs = execute_until_current(runs, runner, progress)
    followed = [SettlingSuite(*each, runner, progress) for each in zip(suites, runs, have_old_base, strict=True)]
    for each in followed:
        each.settle()
    for numbers in sharing.pools:
        settle_together({number: followed[number] for number in numbers}, runner)
    results = [each.results() for each in followed]
    # Last, as what cannot block must not use up the budget of what can.
    proposals = [SuiteRun(run.name, each.proposed, run.gate, runner) for each, run in zip(suites, runs, strict=True)]
    execute(proposals, runner, progress)
    measured = (_gathered(*each, resources) for each in zip(followed, results, proposals, strict=True))
    return [each if isinstance(each, Final) else next(measured) for each in prepared]


def _gate(suite: ReadySuite, sharing: Sharing, request: RunRequest) -> SuiteGate:
    heading = suite.planned.heading
    rules = heading.rules
    # Fresh samples of a base that has drifted are no longer the base that is being compared with.
    is_partial = request.is_fresh or not request.selection.is_whole
    is_replayed = any(sample.is_replay_only for sample in suite.gating.samples.values())
    needs_all = heading.is_candidate or any(case.checks for case in suite.gating.cases)
    in_force = {
        "early_stop": rules.early_stop and not (is_partial or request.exhaustive or needs_all),
        "resample": rules.resample and not (is_partial or is_replayed),
    }
    return SuiteGate(rules.model_copy(update=in_force), sharing.allowance(heading), len(suite.gating.cases))


def _gathered(
    settled: SettlingSuite, gating: GatingResults, proposal: SuiteRun, resources: OpenResources
) -> Measurements:
    suite = settled.suite
    kept = {case.id for case in suite.proposed.evaluator.cases}
    subjects = suite.gating.subjects.values() if isinstance(suite.planned, Compare) else ()
    return Measurements(
        planned=suite.planned,
        gate=settled.run.gate,
        gating=gating,
        proposed=tuple(proposal.case_reports()),
        dropped=sum(case.id not in kept for case in suite.gating.evaluator.cases),
        edits_all=suite.edits_all,
        notes=tuple(suite.gating.evaluator.notes),
        revision=suite.gating.evaluator.revision,
        models=tuple(model.description for subject in subjects if (model := resources.responder(subject))),
    )
