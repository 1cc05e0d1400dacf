"""`pytest`: every test of a file passes. The tests share a process with the code, which can therefore read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.suites.codegen.attempt import FULL_MARKS, Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.cases import CodegenCase
from ci_eval.suites.codegen.code_worker import CodeResult
from ci_eval.suites.codegen.scorers.base import Scorer, ScorerOptions, read_file

_SHOWN = 3


class PytestOptions(ScorerOptions):
    """Runs tests that import the code as `solution`. Every test must run and pass. For Python only.

    The fixture `case` holds the prompt variables. Tests share a process with the code, so they are not hidden from
    it.
    """

    type: Literal["pytest"]
    file: str | None = None
    """The default is each case's `test`."""


@dataclass(frozen=True)
class PytestFile(Scorer):
    options: PytestOptions
    source: str = ""

    def basis(self, task: CodegenCase) -> Any:
        if not (self.source or task.test):
            raise task.place.error("the `pytest` scorer has no tests; give this case a `test`, or the scorer a `file`")
        return self.source or task.test, _case(task, self.source or task.test)

    def mark(self, attempt: Attempt) -> Mark:
        tests, case = self.basis(attempt.task)
        runs = attempt.runner.test(
            attempt.code, tests, case, attempt.rerun, attempt.task, is_reference=attempt.is_reference
        )
        return min((self._mark_run(attempt.keep_log(ran)) for ran in runs), key=lambda mark: mark.score)

    def _mark_run(self, ran: CodeResult) -> Mark:
        if ran.error:
            return Mark.failing(ValidationStep.RUN, ran.error)
        if not ran.value or not isinstance(ran.value, dict):
            return Mark.failing(ValidationStep.RUN, "no test ran")
        if ran.value.get("importing"):
            return Mark.failing(ValidationStep.RUN, ran.value["importing"])
        failures = [f"{test}: {problem}" for test, problem in ran.value.items() if problem]
        if not failures:
            return FULL_MARKS
        return Mark.failing(
            ValidationStep.MATCH, f"{len(failures)} of {len(ran.value)} tests fail: {'; '.join(failures[:_SHOWN])}"
        )


def _case(task: CodegenCase, source: str) -> dict[str, Any]:
    """The `case` fixture. Tests that cannot be using it are not touched by an edit to the prompt's variables."""
    return dict(task.variables) if "case" in source else {}


def load(section: Section, tree: Tree) -> PytestFile:
    options = section.parse(PytestOptions)
    if options.file is None:
        return PytestFile(options)
    return PytestFile(options, read_file(section.at("file"), tree), hidden_file=tree.locate(options.file))
