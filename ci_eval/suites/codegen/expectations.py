"""Checks each case's input, and runs its reference where that stands for the expected value. No model is asked."""

from __future__ import annotations

from dataclasses import replace

from ci_eval.errors import SandboxError
from ci_eval.suites.codegen.attempt import Mark, read_answer
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.runner import CodeRunner


def with_expectations(task: CodegenCase, runner: CodeRunner, *, unwraps: bool) -> CodegenCase:
    """Raises `ConfigError` for an input or a reference that does not run."""

    def completed(pair: Pair) -> Pair:
        if fault := runner.check_input(pair):
            raise task.place.error(f"the input of `{task.id}` cannot be used: {fault}; mend it")
        if pair.has_expected or not task.reference:
            return pair
        ran = runner.call_reference(runner.language.find_program(task.reference, task, truncated=False), task, pair)
        if ran.stalled:
            raise SandboxError(f"the reference of `{task.id}` timed out while it waited; run again, or raise `timeout`")
        if isinstance(answer := read_answer(ran, unwraps), Mark):
            raise task.place.at("reference").error(f"gives no expected value: {answer.reason}; mend it")
        return replace(pair, has_expected=True, expected=answer, is_from_reference=True)

    return replace(task, pairs=tuple(map(completed, task.pairs)))
