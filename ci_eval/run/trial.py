"""One suite on its way through a run: its cases in seeded order, and the results so far."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ci_eval.gate.decision import Gate
from ci_eval.results import CaseReport, CaseResult, Outcome, SuiteReport
from ci_eval.run.lab import Errand, Lab
from ci_eval.suites.base import Case, Evaluator, Subject

SideName = Literal["base", "head"]

_STOPPED_EARLY = CaseResult(outcome=Outcome.SKIPPED, reason="the verdict was already certain")


@dataclass(kw_only=True, eq=False)
class Trial:
    report: SuiteReport  # with no cases yet
    bench: Evaluator
    cases: Sequence[Case]  # those to run, in order
    settled: Sequence[Case] = ()
    subjects: dict[SideName, Subject]
    draws: dict[SideName, str]
    gate: Gate | None = None
    # The cases that the change adds or edits, on its own bench.
    proposal: Trial | None = None

    results: dict[tuple[SideName, int], CaseResult] = field(default_factory=dict)
    # The sides whose model is gone for good, with the provider's words.
    retired: dict[SideName, str] = field(default_factory=dict)
    stopped_after: int | None = None
    _reviewed: int = 0
    _pairs: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def pending(self) -> Iterator[tuple[SideName, int]]:
        """Both sides advance together, so that a run which ends early still holds fair pairs."""
        for index in range(len(self.cases)):
            for side in self.subjects:
                if (side, index) not in self.results:
                    yield side, index

    def errand(self, side: SideName, index: int, draw: str | None = None) -> Errand:
        return Errand(self.bench, self.cases[index], self.subjects[side], draw or self.draws[side])

    def run(self, side: SideName, index: int, lab: Lab) -> None:
        if self.stopped_after is not None:
            return
        result, is_lasting = lab.attempt(self.errand(side, index))
        with self._lock:
            self.results[side, index] = result
            if is_lasting:
                self.retired[side] = result.reason
            self._review(lab)

    def forget(self, side: SideName) -> None:
        """Drop one side's results, so that they are measured again."""
        self.results = {key: result for key, result in self.results.items() if key[0] != side}
        self.stopped_after, self._reviewed, self._pairs = None, 0, 0

    def case_reports(self, lab: Lab) -> list[CaseReport]:
        with self._lock:
            ran = [self._outcome(index, lab) for index in range(len(self.cases))]
        return ran + self._settled_reports(lab)

    def _review(self, lab: Lab) -> None:
        """Looks are taken on unbroken runs of the order, so which thread finished first cannot alter a verdict."""
        looks = self.gate.looks if self.gate and "base" in self.subjects else ()
        while (
            looks
            and self.stopped_after is None
            and all((side, self._reviewed) in self.results for side in self.subjects)
        ):
            is_pair = all(self.results[side, self._reviewed].measured for side in self.subjects)
            self._reviewed += 1
            self._pairs += is_pair
            if self.gate and is_pair and self._pairs in looks:
                so_far = [self._outcome(index, lab) for index in range(self._reviewed)]
                if self.gate.is_certain(so_far, [*map(_describe, self.cases), *self._settled_reports(lab)]):
                    self.stopped_after = self._reviewed

    def _outcome(self, index: int, lab: Lab) -> CaseReport:
        if self.stopped_after is not None and index >= self.stopped_after:
            return _describe(self.cases[index], **dict.fromkeys(self.subjects, _STOPPED_EARLY))
        results = {str(side): self.results.get((side, index)) or lab.unfinished() for side in self.subjects}
        return _describe(self.cases[index], **results)

    def _settled_reports(self, lab: Lab) -> list[CaseReport]:
        return [
            _describe(case, **dict.fromkeys(self.subjects, lab.trim(case.settled)))
            for case in self.settled
            if case.settled
        ]


def _describe(case: Case, base: CaseResult | None = None, head: CaseResult | None = None) -> CaseReport:
    return CaseReport(
        id=case.id, group=case.group, labels=dict(case.labels), must_pass=case.must_pass, base=base, head=head
    )
