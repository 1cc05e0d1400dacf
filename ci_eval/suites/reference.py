"""`--reference`: a suite whose subject gives each case's known good answer, as a check of the suite itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ci_eval.config.schema import SuiteOptions
from ci_eval.context import RunContext
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.models.sample_id import SampleId
from ci_eval.results import CaseResult
from ci_eval.suites.base import Case, Evaluator, Subject, Suite
from ci_eval.suites.subjects import PromptedSubject

KNOWN_GOOD = PromptedSubject(model=None)


@dataclass(frozen=True)
class ReferenceSuite:
    checked: Suite
    subjects: Sequence[Subject] = (KNOWN_GOOD,)
    other_models: Sequence[ModelSpec] = ()

    @property
    def options(self) -> SuiteOptions:
        return self.checked.options

    @property
    def yardstick(self) -> str:
        return self.checked.yardstick

    @property
    def case_names(self) -> list[str]:
        return list(self.checked.case_names)

    def open(self, context: RunContext) -> ReferenceEvaluator:
        return ReferenceEvaluator(self.checked.open(context))


@dataclass(frozen=True)
class ReferenceEvaluator:
    checked: Evaluator

    @cached_property
    def cases(self) -> list[Case]:
        return [replace(case, must_pass=True) for case in self.checked.cases]

    @property
    def notes(self) -> Sequence[str]:
        return self.checked.notes

    @property
    def revision(self) -> int:
        return self.checked.revision

    def prompts(self, case: Case, subject: Subject) -> Sequence[Prompt]:
        return ()

    def run(self, case: Case, subject: Subject, responder: Any, sample: SampleId) -> CaseResult:
        # No subject acted, so there is nothing to hold to the checks.
        return self.judge_reference(case).model_copy(update={"conduct": ()})

    def judge_reference(self, case: Case) -> CaseResult:
        return self.checked.judge_reference(case)

    def close(self) -> None:
        self.checked.close()
