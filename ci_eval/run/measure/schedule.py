"""Takes the planned suites through their cases, their follow-up and then their proposed cases."""

from __future__ import annotations

import heapq
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ci_eval.errors import ProviderError
from ci_eval.gate.checks import SuiteGate
from ci_eval.gate.pooling import Pool
from ci_eval.results import CaseReport, Verdict
from ci_eval.run.measure import follow_up, old_base
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.measurements import GatingResults, Measurements
from ci_eval.run.measure.prepare import ReadySuite, prepare
from ci_eval.run.measure.resources import OpenResources
from ci_eval.run.measure.suite_run import CaseSet, SideName, SuiteRun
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
    runs = _execute_until_current(runs, runner, progress)
    followed = [_FollowUp(*each, runner, progress) for each in zip(suites, runs, have_old_base, strict=True)]
    for each in followed:
        each.settle()
    for numbers in sharing.pools:
        _settle_together({number: followed[number] for number in numbers}, runner)
    results = [each.results() for each in followed]
    # Last, as what cannot block must not use up the budget of what can.
    proposals = [SuiteRun(run.name, each.proposed, run.gate, runner) for each, run in zip(suites, runs, strict=True)]
    _execute(proposals, runner, progress)
    measured = (_gathered(*each, resources) for each in zip(suites, results, proposals, strict=True))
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


@dataclass
class _FollowUp:
    """One suite, from its first samples to those that its verdict rests on."""

    suite: ReadySuite
    run: SuiteRun
    has_old_base: bool
    runner: CaseRunner
    progress: Progress
    cases: list[CaseReport] = field(default_factory=list)
    was_remeasured: bool = False
    unchecked: str = ""

    @property
    def verdict(self) -> Verdict:
        return self.run.gate.decide(self.cases).verdict

    def settle(self) -> None:
        planned, run = self.suite.planned, self.run
        if isinstance(planned, Compare) and run.retired.keys() == {"base"}:
            # A server that is still loading refuses as if the model were gone. By now it has served the change.
            self.runner.resources.reopen(planned.base.subject)
            self._run_anew(run.case_set)
        else:
            self.cases = follow_up.redraw(run, self.runner)
        if self.has_old_base and run.gate.rules.resample and self._has_base_drifted():
            self.remeasure_base()

    def remeasure_base(self) -> None:
        self._run_anew(old_base.as_of_today(self.run))
        self.has_old_base, self.was_remeasured = False, True

    def results(self) -> GatingResults:
        planned, run, culprit = self.suite.planned, self.run, None
        if isinstance(planned, Compare) and run.gate.rules.resample and self.verdict is Verdict.REGRESSED:
            culprit = follow_up.find_culprit(run, planned, self.cases, self.runner)
        return GatingResults(
            cases=run.with_questions(self.cases),
            stopped_early=run.stopped_after is not None,
            retired=dict(run.retired.items()),
            base_was_remeasured=self.was_remeasured,
            base_is_unchecked=self.unchecked,
            culprit=culprit,
            request_diff=run.request_diff,
        )

    def _run_anew(self, case_set: CaseSet) -> None:
        run = SuiteRun(self.run.name, case_set, self.run.gate, self.runner)
        [self.run] = _execute_until_current([run], self.runner, self.progress)
        self.cases = follow_up.redraw(self.run, self.runner)

    def _has_base_drifted(self) -> bool:
        if (verdict := self.verdict) is Verdict.REGRESSED:
            return old_base.has_declined(self.run, self.cases, self.runner)
        try:
            return verdict is not Verdict.UNMEASURED and old_base.may_have_improved(self.run, self.cases, self.runner)
        except ProviderError as error:
            self.unchecked = str(error)
            return False


def _settle_together(members: Mapping[int, _FollowUp], runner: CaseRunner) -> None:
    if any(each.verdict is Verdict.REGRESSED for each in members.values()):
        return

    def pool() -> Pool:
        whole = {number: each.cases for number, each in members.items() if each.run.stopped_after is None}
        return Pool.of(whole, [each.run.gate for each in members.values()])

    while wanted := pool().wants_redraw():
        places = {number: [place for owner, place in wanted if owner == number] for number in members}
        drawn = [
            follow_up.sample_again(each.run, each.cases, places[number], runner)
            for number, each in members.items()
            if places[number]
        ]
        if not all(drawn):
            break
    old = [each for each in members.values() if each.has_old_base and each.run.gate.rules.resample]
    if old and pool().decide().verdict is Verdict.REGRESSED:
        for each in old:
            each.remeasure_base()
        _settle_together(members, runner)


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
