"""Takes the planned suites through their cases, their follow-up and then their proposed cases."""

from __future__ import annotations

import heapq
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ci_eval.gate.decision import Gate
from ci_eval.gate.scores import allowance
from ci_eval.results import GateRules, PartKind, Verdict
from ci_eval.run.measure import follow_up
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.measurements import GatingResults, Measurements
from ci_eval.run.measure.prepare import ReadySuite, prepare
from ci_eval.run.measure.resources import OpenResources
from ci_eval.run.measure.suite_run import SideName, SuiteRun
from ci_eval.run.plan.planned import Compare, Final, PlannedSuite
from ci_eval.run.request import Progress, RunRequest


def measure(
    entries: Sequence[PlannedSuite], resources: OpenResources, request: RunRequest, progress: Progress
) -> list[Measurements | Final]:
    started, runner = time.time(), CaseRunner(resources)
    prepared = prepare(entries, resources, request)
    suites = [each for each in prepared if isinstance(each, ReadySuite)]
    compared = [each.planned.heading.rules for each in suites if isinstance(each.planned, Compare)]
    runs = [SuiteRun(each.planned.heading.name, each.gating, _gate(each, compared, request), runner) for each in suites]
    have_old_base = [follow_up.has_old_base(run, runner, started) for run in runs]
    runs = _execute_until_current(runs, runner, progress)
    results = [_follow_up(*each, runner, progress) for each in zip(suites, runs, have_old_base, strict=True)]
    # Last, as what cannot block must not use up the budget of what can.
    proposals = [SuiteRun(run.name, each.proposed, run.gate, runner) for each, run in zip(suites, runs, strict=True)]
    _execute(proposals, runner, progress)
    measured = (_gathered(*each, resources) for each in zip(suites, results, proposals, strict=True))
    return [each if isinstance(each, Final) else next(measured) for each in prepared]


def _gate(suite: ReadySuite, compared: Sequence[GateRules], request: RunRequest) -> Gate:
    rules = suite.planned.heading.rules
    # Fresh samples of a base that has drifted are no longer the base that is being compared with.
    is_partial = request.is_fresh or not request.selection.is_whole
    is_replayed = any(sample.is_replay_only for sample in suite.gating.samples.values())
    in_force = {
        "early_stop": rules.early_stop and not (is_partial or request.exhaustive),
        "resample": rules.resample and not (is_partial or is_replayed),
    }
    return Gate(rules.model_copy(update=in_force), allowance(rules, compared), len(suite.gating.cases))


def _execute(runs: Sequence[SuiteRun], runner: CaseRunner, progress: Progress) -> None:
    """Every suite advances by the same share of its cases, so that a cap starves none of them."""

    def steps_of(run: SuiteRun) -> Iterator[tuple[float, SuiteRun, SideName, int]]:
        return ((index / len(run.case_set.cases), run, side, index) for side, index in run.steps())

    steps = list(heapq.merge(*map(steps_of, runs), key=lambda step: step[0]))
    done, counting = 0, threading.Lock()

    def take(step: tuple[float, SuiteRun, SideName, int]) -> None:
        nonlocal done
        _, run, side, index = step
        run.run(side, index)
        if runner.context.budget.seconds_left <= 0:
            return  # the run has stopped, and this answer was given up
        with counting:
            done += 1
            progress.advance(done, len(steps), runner.context.budget.spent)

    runner.side_by_side(take, steps)


def _execute_until_current(runs: Sequence[SuiteRun], runner: CaseRunner, progress: Progress) -> list[SuiteRun]:
    """A suite whose evaluator changes its mind is judged anew on both sides. Its replies are cached by then."""
    before = [run.case_set.evaluator.revision for run in runs]
    _execute(runs, runner, progress)
    stale = [run for run, revision in zip(runs, before, strict=True) if run.case_set.evaluator.revision != revision]
    if not stale:
        return list(runs)
    again = _execute_until_current(
        [SuiteRun(run.name, run.case_set, run.gate, runner) for run in stale], runner, progress
    )
    return [again[stale.index(run)] if run in stale else run for run in runs]


def _follow_up(
    suite: ReadySuite, run: SuiteRun, has_old_base: bool, runner: CaseRunner, progress: Progress
) -> GatingResults:
    def is_blocked() -> bool:
        return run.gate.rules.resample and run.gate.decide(cases).verdict is Verdict.REGRESSED

    compared = suite.planned if isinstance(suite.planned, Compare) else None
    if compared and run.retired.keys() == {"base"}:
        # A server that is still loading refuses as one that has lost the model does. By now it has served the change.
        runner.resources.reopen(compared.base.subject)
        [run] = _execute_until_current([SuiteRun(run.name, run.case_set, run.gate, runner)], runner, progress)
    cases = follow_up.redraw(run, runner)
    today = follow_up.drifted_sample(run, cases, runner) if has_old_base and is_blocked() else None
    if today and compared:
        # Where only variables changed, the other cases of the change replayed the base's old replies too.
        head = today if compared.edits_only(PartKind.VARIABLES) else run.case_set.samples["head"]
        afresh = replace(run.case_set, samples={"base": today, "head": head})
        run = SuiteRun(run.name, afresh, run.gate, runner)
        [run] = _execute_until_current([run], runner, progress)
        cases = follow_up.redraw(run, runner)
    return GatingResults(
        cases=run.with_questions(cases),
        stopped_early=run.stopped_after is not None,
        retired=dict(run.retired.items()),
        base_was_remeasured=bool(today),
        culprit=follow_up.find_culprit(run, compared, cases, runner) if compared and is_blocked() else None,
    )


def _gathered(suite: ReadySuite, gating: GatingResults, proposal: SuiteRun, resources: OpenResources) -> Measurements:
    kept = {case.id for case in suite.proposed.evaluator.cases}
    subjects = suite.gating.subjects.values() if isinstance(suite.planned, Compare) else ()
    return Measurements(
        planned=suite.planned,
        gate=proposal.gate,
        gating=gating,
        proposed=tuple(proposal.case_reports()),
        dropped=sum(case.id not in kept for case in suite.gating.evaluator.cases),
        notes=tuple(suite.gating.evaluator.notes),
        revision=suite.gating.evaluator.revision,
        models=tuple(model.description for subject in subjects if (model := resources.responder(subject))),
    )
