"""Cases on their way through a run: their seeded order, the results so far, and the looks that may end it early."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ci_eval.gate.checks import SuiteGate
from ci_eval.models.sample_id import SampleId
from ci_eval.results import CaseReport, CaseResult, Outcome, RequestDiff
from ci_eval.run.measure.case_runner import CaseRequest, CaseRunner
from ci_eval.run.measure.sent_requests import first_difference
from ci_eval.suites.base import Case, Evaluator, Subject

SideName = Literal["base", "head"]

_CASES_WITH_QUESTION, _QUESTION_CHARACTERS = 200, 1100
_FINGERPRINT_DIGITS = 12
_STOPPED_EARLY = CaseResult(outcome=Outcome.SKIPPED, reason="the verdict was already certain")


@dataclass(frozen=True, kw_only=True)
class CaseSet:
    """Some cases of one yardstick, and the sides that are to run them."""

    evaluator: Evaluator
    cases: tuple[Case, ...] = ()  # those to run, in order
    settled: tuple[Case, ...] = ()
    subjects: Mapping[SideName, Subject]
    samples: Mapping[SideName, SampleId]

    def request(self, side: SideName, index: int, sample: SampleId | None = None) -> CaseRequest:
        return CaseRequest(self.evaluator, self.cases[index], self.subjects[side], sample or self.samples[side])


class SuiteRun:
    def __init__(self, name: str, case_set: CaseSet, gate: SuiteGate, runner: CaseRunner) -> None:
        self.name, self.case_set, self._gate = name, case_set, gate
        self.stopped_after: int | None = None
        # The sides whose model is gone for good, with the provider's words.
        self.retired: dict[SideName, str] = {}
        self._runner = runner
        self._looks = gate.looks if "base" in case_set.subjects else []
        self._results: dict[tuple[SideName, int], CaseResult] = {}
        self._reviewed = self._pairs = 0
        self._request_diffs: dict[tuple[bool, int], RequestDiff] = {}
        self._lock = threading.Lock()

    @property
    def gate(self) -> SuiteGate:
        """Some cases are found to be flawed only when they run."""
        end = len(self.case_set.cases) if self.stopped_after is None else self.stopped_after
        with self._lock:
            skipped = {index for (_, index), result in self._results.items() if result.outcome is Outcome.SKIPPED}
        return replace(self._gate, left_out=sum(index < end for index in skipped))

    @property
    def request_diff(self) -> RequestDiff | None:
        """Of the first case that broke, if any did."""
        return self._request_diffs[min(self._request_diffs)] if self._request_diffs else None

    def steps(self) -> Iterator[tuple[SideName, int]]:
        """Both sides advance together, so that a run which ends early still holds fair pairs."""
        return ((side, index) for index in range(len(self.case_set.cases)) for side in self.case_set.subjects)

    def run(self, side: SideName, index: int) -> None:
        if self.stopped_after is not None:
            return
        result, is_lasting = self._runner.attempt(self.case_set.request(side, index))
        with self._lock:
            self._results[side, index] = result
            if is_lasting:
                self.retired[side] = result.reason
            self._compare_requests(index)
            self._review()

    def case_reports(self) -> list[CaseReport]:
        with self._lock:
            return [*map(self._outcome, range(len(self.case_set.cases))), *self._settled_reports()]

    def with_questions(self, reports: Sequence[CaseReport]) -> tuple[CaseReport, ...]:
        """The first broken cases get what the change asked, which no report has room for in every case."""
        filled, broken = list(reports), [index for index, report in enumerate(reports) if report.broke]
        for index in broken[:_CASES_WITH_QUESTION]:
            subject = self.case_set.subjects["head"]
            prompts = self.case_set.evaluator.prompts(self.case_set.cases[index], subject)
            text = subject.question(prompts[0]) if prompts else ""
            half = _QUESTION_CHARACTERS // 2
            asked = f"{text[:half]}\n[…]\n{text[-half:]}" if len(text) > _QUESTION_CHARACTERS else text
            filled[index] = filled[index].model_copy(update={"asked": asked})
        return tuple(filled)

    def _compare_requests(self, index: int) -> None:
        """Once all sides have run. The requests are then dropped, as those of all cases would not fit in memory."""
        results = {side: found for side in self.case_set.subjects if (found := self._results.get((side, index)))}
        if len(results) < len(self.case_set.subjects) or not any(each.requests for each in results.values()):
            return
        context, case = self._runner.context, _describe(self.case_set.cases[index], **results)
        rank = (not case.broke, index)
        is_first = all(rank < other for other in self._request_diffs)
        if case.base and case.head and case.pair and is_first:
            diff = first_difference(case.id, case.base, case.head, context.trust.secrets)
            self._request_diffs |= {rank: diff} if diff else {}
        if not context.options.full_logs:
            self._results |= {(side, index): each.model_copy(update={"requests": ()}) for side, each in results.items()}

    def _review(self) -> None:
        """Looks are taken on unbroken runs of the order, so which thread finished first cannot alter a verdict."""
        while self._looks and self.stopped_after is None:
            base, head = self._results.get(("base", self._reviewed)), self._results.get(("head", self._reviewed))
            if not (base and head):
                return
            is_pair = base.measured and head.measured
            self._reviewed += 1
            self._pairs += is_pair
            if is_pair and self._pairs in self._looks:
                so_far = [self._outcome(index) for index in range(self._reviewed)]
                if self._gate.is_certain(so_far, [*map(_describe, self.case_set.cases), *self._settled_reports()]):
                    self.stopped_after = self._reviewed

    def _outcome(self, index: int) -> CaseReport:
        case, sides = self.case_set.cases[index], self.case_set.subjects
        if self.stopped_after is not None and index >= self.stopped_after:
            return _describe(case, **dict.fromkeys(sides, _STOPPED_EARLY))
        return _describe(
            case, **{side: self._results.get((side, index)) or self._runner.unfinished() for side in sides}
        )

    def _settled_reports(self) -> list[CaseReport]:
        return [
            _describe(case, **dict.fromkeys(self.case_set.subjects, self._runner.trim(case.settled)))
            for case in self.case_set.settled
            if case.settled
        ]


def _describe(case: Case, base: CaseResult | None = None, head: CaseResult | None = None) -> CaseReport:
    return CaseReport(
        id=case.id,
        fingerprint=case.fingerprint[:_FINGERPRINT_DIGITS],
        group=case.group,
        labels=dict(case.labels),
        must_pass=case.must_pass,
        source=case.source,
        base=base,
        head=head,
    )
