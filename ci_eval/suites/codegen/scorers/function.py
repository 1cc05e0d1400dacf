"""`function`: the user's own `score(output, expected, case)`, run in a job that generated code never enters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ci_eval.config.section import Section
from ci_eval.config.strict_json import show
from ci_eval.config.tree import Tree
from ci_eval.suites.codegen.attempt import FULL_MARKS, Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.options import Identifier
from ci_eval.suites.codegen.runner import CodeRunner
from ci_eval.suites.codegen.scorers.base import Scorer, ScorerOptions, need_input, read_file


class FunctionOptions(ScorerOptions):
    """Calls your Python function as `score(output, expected, case)`, in a job that generated code never enters.

    `case` holds the prompt variables, `args` and `code`. The function returns a boolean, a number from 0 to 1, or
    `{"score": 0, "reason": "why"}`. If it raises, the mark is 0. The mark of several pairs is their mean.
    """

    type: Literal["function"]
    file: str
    """The file that defines it."""
    name: Identifier = "score"
    """Its name."""


@dataclass(frozen=True)
class FunctionScorer(Scorer):
    options: FunctionOptions
    place: Section
    source: str

    def basis(self, task: CodegenCase) -> Any:
        need_input(task, "function")
        return self.source, dict(task.variables)

    def check(self, tasks: list[CodegenCase], runner: CodeRunner) -> None:
        if error := runner.call_scorer(self.source, self.options.name, None).error:
            raise self.place.error(f"cannot use `{self.options.file}`: {error}; fix it, or add to `packages`")

    def mark(self, attempt: Attempt) -> Mark:
        name = self.options.name

        def judge(output: Any, pair: Pair) -> Mark:
            case = {**attempt.task.variables, "args": pair.arguments, "code": attempt.code}
            ran = attempt.keep_log(attempt.runner.call_scorer(self.source, name, (output, pair.expected, case)))
            if ran.error:  # most often the output has a shape that the function's author did not foresee
                return Mark.failing(ValidationStep.MATCH, f"`{name}` failed on it: {ran.error}")
            verdict = ran.value if isinstance(ran.value, dict) else {"score": ran.value}
            score = verdict.get("score")
            if not isinstance(score, int | float) or not 0 <= score <= 1:
                raise self.place.error(f"`{name}` returned {show(ran.value)}; return a score from 0 to 1")
            reason = str(verdict.get("reason") or f"`{name}` gave {score:g}")
            return FULL_MARKS if score == 1 else Mark.failing(ValidationStep.MATCH, reason, float(score))

        return attempt.mark_outputs(judge, partial=True)


def load(section: Section, tree: Tree) -> FunctionScorer:
    options = section.parse(FunctionOptions)
    return FunctionScorer(
        options, section.at("file"), read_file(section.at("file"), tree), hidden_file=tree.locate(options.file)
    )
