"""One program on one case: the first three steps of validation, which every scorer of its output shares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from ci_eval.config import strict_json
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.code_worker import CodeResult
from ci_eval.suites.codegen.runner import CodeRunner


class ValidationStep(StrEnum):
    REPLY = "reply"  # it holds code
    RUN = "run"  # the code ran, and returned something serialisable
    RESULT = "result"  # that has a `result`
    JSON = "json"  # which is a string of valid JSON
    MATCH = "match"  # which is what is expected

    @property
    def failure(self) -> str:
        return {
            ValidationStep.REPLY: "no code to run",
            ValidationStep.RUN: "step 1 of 4, the code did not run to a result",
            ValidationStep.RESULT: "step 2 of 4, there is no `result`",
            ValidationStep.JSON: "step 3 of 4, `result` is not a string of valid JSON",
            ValidationStep.MATCH: "step 4 of 4, the output is not what is expected",
        }[self]


@dataclass(frozen=True)
class Mark:
    score: float
    step: ValidationStep | None = None  # the one that failed
    reason: str = ""

    @classmethod
    def failing(cls, step: ValidationStep, why: str, score: float = 0.0) -> Mark:
        return cls(score, step, f"{step.failure}: {why}")


FULL_MARKS = Mark(1.0)


@dataclass(kw_only=True)
class Attempt:
    task: CodegenCase
    code: str
    runner: CodeRunner
    unwraps: bool  # whether the answer comes as {"result": "<JSON text>"}
    rerun: str
    is_reference: bool = False
    known_outputs: tuple[Any, ...] = ()  # one for each pair, if they need no run
    runs: list[CodeResult] = field(default_factory=list)
    # No `cached_property`: before Python 3.12 that has one lock for all objects, and answers would run one at a time.
    _outputs: list[tuple[Any, list[Pair]]] = field(default_factory=list, init=False)

    def mark_outputs(self, judge: Callable[[Any, Pair], Mark], *, partial: bool) -> Mark:
        """Over the case's pairs: their mean if `partial`, else their worst."""
        if not self._outputs:
            self._outputs.extend(self._run_pairs())
        marks = [
            output if isinstance(output, Mark) else max((judge(output, each) for each in pairs), key=_score)
            for output, pairs in self._outputs
        ]
        scores = [mark.score for mark in marks]
        score = sum(scores) / len(scores) if partial else min(scores)
        for number, mark in enumerate(marks, 1):
            if mark.step:
                return Mark(score, mark.step, f"pair {number}: {mark.reason}" if len(marks) > 1 else mark.reason)
        return FULL_MARKS

    def keep_log(self, ran: CodeResult) -> CodeResult:
        self.runs.append(ran)
        return ran

    def _run_pairs(self) -> list[tuple[Any, list[Pair]]]:
        """For each pair, the answer or the mark of the step that failed; and the pair with what is expected now."""
        if self.known_outputs:
            return [(output, [pair]) for output, pair in zip(self.known_outputs, self.task.pairs, strict=True)]
        outputs: list[tuple[Any, list[Pair]]] = []
        for pair in self.task.pairs:
            seen = self.runner.call(self.code, self.task, pair, self.rerun, is_reference=self.is_reference)
            values = (read_answer(each, self.unwraps) for each in seen.references)
            moved = [replace(pair, expected=value) for value in values if not isinstance(value, Mark)]
            outputs.append((read_answer(self.keep_log(seen.answer), self.unwraps), moved or [pair]))
            if seen.answer.timed_out:  # the other pairs fail with it, and are spared the wait
                return outputs + outputs[-1:] * (len(self.task.pairs) - len(outputs))
        return outputs


def _score(mark: Mark) -> float:
    return mark.score


def read_answer(ran: CodeResult, unwraps: bool) -> Any:
    """The answer, or the mark of the step that failed."""
    if ran.error:
        return Mark.failing(ValidationStep.RUN, ran.error)
    if not unwraps:
        return ran.value
    if not isinstance(ran.value, dict) or "result" not in ran.value:
        return Mark.failing(ValidationStep.RESULT, f"it returned {strict_json.show(ran.value)}")
    result = ran.value["result"]
    if not isinstance(result, str):
        return Mark.failing(ValidationStep.JSON, f"it is {strict_json.show(result)}, which is not a string")
    try:
        return strict_json.parse(result)
    except ValueError as error:
        return Mark.failing(ValidationStep.JSON, f"{error}, in {strict_json.show(result)}")
