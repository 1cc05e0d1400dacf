"""Takes a suite, and then each pool of suites, from its first samples to those that its verdict rests on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ci_eval.errors import ProviderError
from ci_eval.gate.pooling import Pool
from ci_eval.results import CaseReport, Verdict
from ci_eval.run.measure import follow_up, old_base
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.execution import execute_until_current
from ci_eval.run.measure.measurements import GatingResults
from ci_eval.run.measure.prepare import ReadySuite
from ci_eval.run.measure.suite_run import CaseSet, SuiteRun
from ci_eval.run.plan.planned import Compare
from ci_eval.run.request import Progress


@dataclass
class SettlingSuite:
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
        [self.run] = execute_until_current([run], self.runner, self.progress)
        self.cases = follow_up.redraw(self.run, self.runner)

    def _has_base_drifted(self) -> bool:
        if (verdict := self.verdict) is Verdict.REGRESSED:
            return old_base.has_declined(self.run, self.cases, self.runner)
        try:
            return verdict is not Verdict.UNMEASURED and old_base.may_have_improved(self.run, self.cases, self.runner)
        except ProviderError as error:
            self.unchecked = str(error)
            return False


def settle_together(members: Mapping[int, SettlingSuite], runner: CaseRunner) -> None:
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
        settle_together(members, runner)
