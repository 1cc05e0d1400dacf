"""Asks for a program, runs it and scores it."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import Finish, Model, Prompt, Reply, receipts_of
from ci_eval.models.replies.extract import explain_finish
from ci_eval.results import CaseResult, Outcome, Spend
from ci_eval.suites.base import Case, Subject
from ci_eval.suites.codegen.attempt import Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.cases import CodegenCase
from ci_eval.suites.codegen.program import find_program
from ci_eval.suites.codegen.runner import CodeRunner
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.suites.samples import pass_at_k


@dataclass(frozen=True)
class Sample:
    reply: Reply
    code: str
    mark: Mark
    log: str = ""


class CodegenEvaluator:
    def __init__(self, measures: Yardstick, context: RunContext) -> None:
        self._measures = measures
        self._options = measures.options
        self._use_reference = context.options.use_reference
        self._tasks = {task.id: task for task in measures.tasks}
        self._runner = CodeRunner(measures.options, context, needs_pytest=measures.needs_pytest)
        self.cases: Sequence[Case] = measures.cases
        self.notes: Sequence[str] = ()
        if self._use_reference:
            self.cases = [self._as_self_check(case) for case in measures.cases]
        try:
            self._runner.check()
            for scorer in measures.scorers:
                scorer.check(measures.tasks, self._runner)
        except BaseException:
            self.close()
            raise

    def prompts(self, case: Case, subject: Subject) -> Sequence[Prompt]:
        if self._use_reference:
            return ()
        task = self._tasks[case.id]
        variables = subject.variables.get(case.id, task.variables)
        known = {"language": self._options.language, "function": task.function, "returns": self._options.returns}
        known |= {name: _printable(value) for name, value in {"vars": dict(variables), **variables}.items()}
        try:
            texts = {role: template.render(known) for role, template in subject.prompts.items()}
        except ConfigError as error:
            raise ConfigError(f"{error} (in case `{case.id}`, {task.place.file}:{task.place.node.line})") from error
        return [Prompt(text=texts["prompt"], system=texts.get("system"), variables=variables)] * self._options.samples

    def run(self, case: Case, subject: Subject, model: Model | None, draw: str) -> CaseResult:
        if self._use_reference:
            return self.judge(case.id, [Reply(text=self._tasks[case.id].reference)])
        assert model
        prompts = enumerate(self.prompts(case, subject))
        return self.judge(case.id, [model.complete(prompt, f"{draw}:{index}") for index, prompt in prompts])

    def judge(self, case_id: str, replies: Sequence[Reply]) -> CaseResult:
        """The score is the mean over the replies, and what is shown is the worst of them."""
        task = self._tasks[case_id]
        samples = [self._judge_one(task, reply) for reply in replies]
        count = len(samples)
        passed = sum(sample.mark.score >= self._options.pass_score for sample in samples)
        worst = min(samples, key=lambda sample: sample.mark.score)
        share = f"{count - passed} of {count} samples fail; " if 1 < count != passed else ""
        return CaseResult(
            outcome=Outcome.PASSED if passed == count else Outcome.FAILED,
            score=math.fsum(sample.mark.score for sample in samples) / count,
            output=_encodable(worst.code or worst.reply.text),
            reason=_encodable(share + worst.mark.reason),
            log=_encodable(worst.log),
            cost=sum((reply.cost for reply in replies), Spend()),
            receipts=receipts_of(replies),
            tallies={name: (share, 1) for name, share in pass_at_k(count, passed).items()},
            details={"name": task.name, "step": worst.mark.step and worst.mark.step.value},
        )

    def close(self) -> None:
        self._runner.close()

    def _as_self_check(self, case: Case) -> Case:
        if self._tasks[case.id].reference:
            return replace(case, must_pass=True)
        return replace(case, settled=CaseResult(outcome=Outcome.SKIPPED, reason="the case has no `reference`"))

    def _judge_one(self, task: CodegenCase, reply: Reply) -> Sample:
        trouble = explain_finish(reply)
        # A reply that was cut off after its code is still of use.
        is_usable = reply.finish in (Finish.COMPLETE, Finish.TRUNCATED)
        code = find_program(reply.text, task, self._options.language) if is_usable else ""
        if not code:
            return Sample(reply, "", Mark.failing(ValidationStep.REPLY, trouble or "the reply holds none"))
        attempt = Attempt(task=task, code=code, runner=self._runner, unwraps=self._options.returns == "result")
        marks = [(scorer.options.weight, scorer.mark(attempt)) for scorer in self._measures.scorers_of(task)]
        score = math.fsum(weight * mark.score for weight, mark in marks) / math.fsum(weight for weight, _ in marks)
        failed = [mark for _, mark in marks if mark.step]
        reasons = dict.fromkeys([trouble, *(mark.reason for mark in failed)]) if failed else ()
        mark = Mark(min(round(score, 12), 1.0), failed[0].step if failed else None, "; ".join(filter(None, reasons)))
        return Sample(reply, code, mark, "\n".join(dict.fromkeys(filter(None, attempt.logs))))


class _JsonObject(dict[str, Any]):
    def __str__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


class _JsonList(list[Any]):
    def __str__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


def _printable(value: Any) -> Any:
    """So that `{{ desired_schema }}` gives JSON, and not Python's spelling of it."""
    if isinstance(value, dict):
        return _JsonObject({key: _printable(each) for key, each in value.items()})
    return _JsonList(map(_printable, value)) if isinstance(value, list) else value


def _encodable(text: str) -> str:
    """JSON can spell half a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
