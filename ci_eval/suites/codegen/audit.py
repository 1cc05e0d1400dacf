"""Checks each case before it counts: its input loads, its reference passes twice, and lazy answers fail."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SandboxError
from ci_eval.report.numbers import plural
from ci_eval.suites.codegen.attempt import Attempt, Mark, read_answer
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.code_worker import CodeResult
from ci_eval.suites.codegen.runner import CodeRunner
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.threads import in_order


@dataclass
class Flaw(Exception):
    reason: str
    is_too_easy: bool = False  # its reference holds, but so does a lazy answer
    is_uncertain: bool = False  # the machine may be the cause, so the case is not measured, but not left out


@dataclass(frozen=True)
class AuditedCase:
    task: CodegenCase  # with what its reference gives, where that stands for the expected value
    flaw: Flaw | None = None


class CaseAuditor:
    def __init__(self, measures: Yardstick, runner: CodeRunner, context: RunContext) -> None:
        self._measures, self._runner, self._context = measures, runner, context
        self._language = runner.language

    def audit(self) -> list[AuditedCase]:
        """Asks no model. Raises `ConfigError` if every case is flawed."""
        cases = [AuditedCase(task) for task in self._measures.tasks]
        # In two rounds, so that a reference's runs lie apart. The second is done anew each day.
        for step in (self._complete, self._challenge):
            cases = self._each(step, cases)
        if all(case.flaw for case in cases):
            _refuse(cases)
        return cases

    def _each(self, step: Callable[[CodegenCase], CodegenCase], cases: list[AuditedCase]) -> list[AuditedCase]:
        def checked(case: AuditedCase) -> AuditedCase:
            try:
                return case if case.flaw else AuditedCase(step(case.task))
            except Flaw as flaw:
                return replace(case, flaw=flaw)

        done, count = [], self._context.counting()
        for case in in_order(checked, cases, self._context.options.jobs, budget=self._context.budget):
            done.append(case)
            count(f"Checked {len(done)} of {plural(len(cases), 'case')}")
        return done

    def _complete(self, task: CodegenCase) -> CodegenCase:
        reference = self._language.find_reference(task) if task.reference else ""
        if task.reference and not reference:
            raise Flaw("its `reference` holds no code")
        task = replace(task, reference_code=reference)
        task = replace(task, pairs=tuple(self._with_expectation(task, pair) for pair in task.pairs))
        if reference and (task.test or not any(pair.is_from_reference for pair in task.pairs)):
            self._check_reference(task, "")
        return task

    def _with_expectation(self, task: CodegenCase, pair: Pair) -> Pair:
        if (loaded := self._runner.check_input(task, pair)).error:
            raise _flaw("its `input` cannot be used", loaded.error, [loaded])
        if not task.reference:
            return pair
        if not pair.has_expected:
            ran = self._runner.call_reference(task, pair)
            if isinstance(answer := read_answer(ran, self._measures.unwraps), Mark):
                raise _flaw("its `reference` gives no expected value", ran.error or answer.reason, [ran])
            if fault := self._language.fault_in_reference(answer):
                raise Flaw(f"its `reference` {fault}")
            pair = replace(pair, has_expected=True, expected=answer, is_from_reference=True, reference_value=ran.value)
        return self._language.with_ties(task, pair, lambda codes: self._runner.call_together(codes, task, pair))

    def _challenge(self, task: CodegenCase) -> CodegenCase:
        if task.reference:
            self._check_reference(task, f"audit-{self._runner.today}")
        if task.pairs and all(
            not pair.is_from_reference and self._language.expects_nothing(pair) for pair in task.pairs
        ):
            return task
        for lazy in self._language.lazy_answers(task):
            attempt = self._attempt(task, lazy.code, "", lazy.output * len(task.pairs))
            with suppress(ConfigError):  # a scoring function need not have foreseen such an output
                if self._measures.passes(self._measures.mark(attempt)):
                    fix = "give it an input on which a right answer differs, or say outright what is `expected`"
                    raise Flaw(f"an answer that {lazy.deed} passes; {fix}", is_too_easy=True)
        return task

    def _check_reference(self, task: CodegenCase, rerun: str) -> None:
        attempt = self._attempt(task, task.reference_code, rerun)
        attempt.is_reference = True
        if not self._measures.passes(mark := self._measures.mark(attempt)):
            raise _flaw("its `reference` fails" + " when it is run again" * bool(rerun), mark.reason, attempt.runs)

    def _attempt(self, task: CodegenCase, code: str, rerun: str, outputs: tuple[object, ...] = ()) -> Attempt:
        unwraps = self._measures.unwraps
        return Attempt(task=task, code=code, runner=self._runner, unwraps=unwraps, rerun=rerun, known_outputs=outputs)


def list_flaws(cases: Sequence[AuditedCase]) -> list[str]:
    """Notes for the report."""
    flawed = [case for case in cases if case.flaw and not case.flaw.is_uncertain]
    return [f"Left out as flawed: {len(flawed)} of {plural(len(cases), 'case')}.", *_by_cause(flawed)] if flawed else []


def _by_cause(cases: Sequence[AuditedCase]) -> list[str]:
    named = defaultdict(list)
    for case in cases:
        place = case.task.place
        where = f"{place.file}:{place.node.line}" if place.node.line else place.file
        named[" ".join(case.flaw.reason.split()) if case.flaw else ""].append(f"`{case.task.id}` ({where})")
    # The cause comes first, as a comment cuts a long sentence short.
    return [f"Flaw: {cause}. Cases: {', '.join(names)}." for cause, names in named.items()]


def _flaw(what: str, why: str, runs: Sequence[CodeResult]) -> Flaw:
    if any(ran.stalled for ran in runs):
        return Flaw(f"{what}: {why}; run again, or raise `timeout`", is_uncertain=True)
    return Flaw(f"{what}: {why}")


def _refuse(cases: Sequence[AuditedCase]) -> NoReturn:
    listed = "\n".join(_by_cause(cases))
    if any(case.flaw and case.flaw.is_uncertain for case in cases):
        raise SandboxError(f"no case could be checked\n{listed}")
    raise ConfigError(f"every case is flawed, so nothing can be measured; fix them\n{listed}")
