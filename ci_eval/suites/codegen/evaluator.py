"""Asks for a program, runs it and scores it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ci_eval.config.rendering import printed_as_json
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import Finish, InfillContext, Model, Prompt, Reply
from ci_eval.models.replies.extract import explain_finish
from ci_eval.models.sample_id import SampleId
from ci_eval.results import CaseResult, Outcome
from ci_eval.suites.base import Case
from ci_eval.suites.codegen.attempt import Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.cases import CodegenCase
from ci_eval.suites.codegen.expectations import with_expectations
from ci_eval.suites.codegen.runner import CodeRunner
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.suites.samples import JudgedSample, combine_samples
from ci_eval.suites.subjects import PromptedSubject
from ci_eval.threads import in_order


class CodegenEvaluator:
    revision = 0

    def __init__(self, measures: Yardstick, context: RunContext) -> None:
        self._measures = measures
        self._options = measures.options
        self._runner = CodeRunner(measures.options, context, has_tests=measures.has_tests)
        self._language = self._runner.language
        self._unwraps = self._language.is_function and self._options.returns == "result"
        self.cases: Sequence[Case] = measures.cases
        self.notes: Sequence[str] = ()
        self._runner.check()
        complete = partial(with_expectations, runner=self._runner, unwraps=self._unwraps)
        tasks = in_order(complete, measures.tasks, context.options.jobs, budget=context.budget)
        self._tasks = {task.id: task for task in tasks}
        for scorer in measures.scorers:
            scorer.check(measures.tasks, self._runner)

    def prompts(self, case: Case, subject: PromptedSubject) -> Sequence[Prompt]:
        task = self._tasks[case.id]
        variables = subject.variables.values.get(case.id, task.variables)
        known = {"language": self._options.language, "function": task.function, "returns": self._options.returns}
        known |= {name: printed_as_json(value) for name, value in {"vars": dict(variables), **variables}.items()}
        try:
            texts = {role: template.render(known) for role, template in subject.prompts.items()}
        except ConfigError as error:
            raise ConfigError(f"{error} (in case `{case.id}`, {task.place.file}:{task.place.node.line})") from error
        is_program = subject.model is not None and subject.model.style == "program"
        if is_program and subject.prompts["prompt"].is_built_in and isinstance(variables.get("prompt"), str):
            texts["prompt"] = variables["prompt"]  # both have one name on the program's stdin
        gap = (
            None
            if task.suffix is None
            else InfillContext(prefix=task.starter, suffix=task.suffix, path="solution", language=self._language.name)
        )
        return [
            Prompt(text=texts["prompt"], system=texts.get("system"), gap=gap, variables=variables)
        ] * self._options.samples

    def run(self, case: Case, subject: PromptedSubject, model: Model, sample: SampleId) -> CaseResult:
        replies = [
            model.complete(each, sample.numbered(index)) for index, each in enumerate(self.prompts(case, subject))
        ]
        return self.judge(case.id, replies, sample.rerun)

    def judge_reference(self, case: Case) -> CaseResult:
        if reference := self._tasks[case.id].reference:
            return self.judge(case.id, [Reply(text=reference)])
        return CaseResult(outcome=Outcome.SKIPPED, reason="the case has no `reference`")

    def judge(self, case_id: str, replies: Sequence[Reply], rerun: str = "") -> CaseResult:
        return combine_samples([self._judge_one(self._tasks[case_id], reply, rerun) for reply in replies])

    def close(self) -> None:
        """Its jobs belong to the run's pool."""

    def _judge_one(self, task: CodegenCase, reply: Reply, rerun: str) -> JudgedSample:
        trouble = explain_finish(reply)
        # A reply that was cut off after its code is still of use.
        is_usable = reply.finish in (Finish.COMPLETE, Finish.TRUNCATED)
        truncated = reply.finish is Finish.TRUNCATED
        code = self._language.find_program(reply.text, task, truncated=truncated) if is_usable else ""
        if not code:
            return self._sample(task, reply, "", Mark.failing(ValidationStep.REPLY, trouble or "the reply holds none"))
        attempt = Attempt(task=task, code=code, runner=self._runner, unwraps=self._unwraps, rerun=rerun)
        marks = [(scorer.options.weight, scorer.mark(attempt)) for scorer in self._measures.scorers_of(task)]
        score = math.fsum(weight * mark.score for weight, mark in marks) / math.fsum(weight for weight, _ in marks)
        failed = [mark for _, mark in marks if mark.step]
        reasons = dict.fromkeys([trouble, *(mark.reason for mark in failed)]) if failed else ()
        mark = Mark(min(round(score, 12), 1.0), failed[0].step if failed else None, "; ".join(filter(None, reasons)))
        return self._sample(task, reply, code, mark, "\n".join(dict.fromkeys(filter(None, attempt.logs))))

    def _sample(self, task: CodegenCase, reply: Reply, code: str, mark: Mark, log: str = "") -> JudgedSample:
        return JudgedSample(
            reply=reply,
            passed=mark.score >= self._options.pass_score,
            score=mark.score,
            output=code or reply.text,
            reason=mark.reason,
            log=log,
            details={"name": task.name, "step": mark.step and mark.step.value},
        )
