"""Asks for a program, runs it and scores it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_eval.config.rendering import printed_as_json
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import Finish, InfillContext, Model, Prompt, Reply
from ci_eval.models.replies.extract import explain_finish
from ci_eval.models.sample_id import SampleId
from ci_eval.results import CaseResult, Outcome
from ci_eval.suites.base import Case
from ci_eval.suites.codegen.attempt import Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.audit import CaseAuditor, list_flaws
from ci_eval.suites.codegen.cases import CodegenCase
from ci_eval.suites.codegen.runner import CodeRunner
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.suites.samples import JudgedSample, combine_samples
from ci_eval.suites.subjects import PromptedSubject


class CodegenEvaluator:
    revision = 0

    def __init__(self, measures: Yardstick, context: RunContext) -> None:
        self._measures = measures
        self._options = measures.options
        self._runner = CodeRunner(measures.options, context, has_tests=measures.has_tests)
        self._language = self._runner.language
        self._runner.check()
        for scorer in measures.scorers:
            scorer.check(measures.tasks, self._runner)
        audited = CaseAuditor(measures, self._runner.always_cached(), context).audit()
        self._tasks = {each.task.id: each.task for each in audited}
        self._flaws = {each.task.id: each.flaw for each in audited if each.flaw}
        self.notes: Sequence[str] = list_flaws(audited)
        self.cases: Sequence[Case] = [replace(case, settled=self._settled(case.id)) for case in measures.cases]

    def prompts(self, case: Case, subject: PromptedSubject) -> Sequence[Prompt]:
        if case.id in self._flaws:
            return ()
        task = self._tasks[case.id]
        variables = subject.variables.values.get(case.id, task.variables)
        known = self._options.model_dump(include={"language", "dialect", "returns"}) | {"function": task.function}
        known |= {name: printed_as_json(value) for name, value in {"vars": dict(variables), **variables}.items()}
        try:
            asked = subject.render(known)
        except ConfigError as error:
            raise ConfigError(f"{error} (in case `{case.id}`, {task.place.file}:{task.place.node.line})") from error
        is_program = subject.model is not None and subject.model.style == "program"
        if is_program and subject.prompts["prompt"].is_built_in and isinstance(variables.get("prompt"), str):
            asked = replace(asked, text=variables["prompt"])  # both have one name on the program's stdin
        gap = (
            None
            if task.suffix is None
            else InfillContext(prefix=task.starter, suffix=task.suffix, path="solution", language=self._language.name)
        )
        return [replace(asked, gap=gap, variables=variables)] * self._options.samples

    def run(self, case: Case, subject: PromptedSubject, model: Model, sample: SampleId) -> CaseResult:
        replies = [
            model.complete(each, sample.numbered(index)) for index, each in enumerate(self.prompts(case, subject))
        ]
        return self.judge(case.id, replies, sample.rerun)

    def judge_reference(self, case: Case) -> CaseResult:
        if flaw := self._flaws.get(case.id):
            return CaseResult(outcome=Outcome.FAILED, reason=f"the case is flawed: {flaw.reason}")
        task = self._tasks[case.id]
        if not task.reference:
            return CaseResult(outcome=Outcome.SKIPPED, reason="the case has no `reference`")
        return combine_samples(
            [self._run(task, Reply(text=task.reference), task.reference_code, "", is_reference=True)]
        )

    def judge(self, case_id: str, replies: Sequence[Reply], rerun: str = "") -> CaseResult:
        task = self._tasks[case_id]
        if flaw := self._flaws.get(case_id):
            # Leaving out a case that must pass would let its break through.
            outcome = Outcome.ERRORED if flaw.is_uncertain or task.must_pass else Outcome.SKIPPED
            doubt = "could not be checked" if flaw.is_uncertain else "is flawed"
            return CaseResult(outcome=outcome, reason=f"the case {doubt}: {flaw.reason}", details={"flaw": flaw.reason})
        return combine_samples([self._judge_one(task, reply, rerun) for reply in replies])

    def close(self) -> None:
        """Its jobs belong to the run's pool."""

    def _settled(self, case_id: str) -> CaseResult | None:
        """A case with a broken input or reference stays open, so that `--reference` can fail it."""
        flaw = self._flaws.get(case_id)
        return self.judge(case_id, ()) if flaw and (flaw.is_too_easy or flaw.is_uncertain) else None

    def _judge_one(self, task: CodegenCase, reply: Reply, rerun: str) -> JudgedSample:
        # A reply that was cut off after its code is still of use.
        is_usable = reply.finish in (Finish.COMPLETE, Finish.TRUNCATED)
        truncated = reply.finish is Finish.TRUNCATED
        if is_usable and (code := self._language.find_program(reply.text, task, truncated=truncated)):
            return self._run(task, reply, code, rerun)
        why = explain_finish(reply) or "the reply holds none"
        return self._sample(task, reply, "", Mark.failing(ValidationStep.REPLY, why))

    def _run(self, task: CodegenCase, reply: Reply, code: str, rerun: str, is_reference: bool = False) -> JudgedSample:
        attempt = Attempt(
            task=task,
            code=code,
            runner=self._runner,
            unwraps=self._measures.unwraps,
            rerun=rerun,
            is_reference=is_reference,
        )
        mark = self._measures.mark(attempt)
        if mark.step and (trouble := explain_finish(reply)):
            mark = replace(mark, reason=f"{trouble}; {mark.reason}")
        return self._sample(
            task, reply, code, mark, "\n".join(dict.fromkeys(ran.log for ran in attempt.runs if ran.log))
        )

    def _sample(self, task: CodegenCase, reply: Reply, code: str, mark: Mark, log: str = "") -> JudgedSample:
        return JudgedSample(
            reply=reply,
            passed=self._measures.passes(mark),
            score=mark.score,
            output=code or reply.text,
            reason=mark.reason,
            log=log,
            details={"name": task.name, "step": mark.step and mark.step.value},
        )
