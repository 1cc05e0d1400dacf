"""Runs code in warm jobs, through the cache."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SetupError
from ci_eval.sandbox.base import Job, Recipe
from ci_eval.sandbox.identity import judging_identity
from ci_eval.sandbox.worker_client import CodeFault
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.code_worker import CodeResult, CodeWorker
from ci_eval.suites.codegen.languages.base import Request, load_language
from ci_eval.suites.codegen.languages.python import call_python
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.worker.core.channel import MAX_MESSAGE_BYTES, MessageTooLarge

_BAD_OPTIONS = "`compiler_options`"

Start = Callable[[Job], CodeWorker]
Run = Callable[[Request], CodeResult]


@dataclass(frozen=True)
class Observation:
    answer: CodeResult
    # What the reference gave just before and just after it, if that is no longer what the audit saw.
    references: Sequence[CodeResult] = ()


class CodeRunner:
    """Safe to share between threads."""

    def __init__(self, options: CodegenOptions, context: RunContext, *, has_tests: bool) -> None:
        self.language = load_language(options.language)
        # Whatever stands on a reference's output is kept for the day alone, since that may depend on the date.
        self.today = time.strftime("%Y-%m-%d", time.gmtime())
        self._options = options
        self._context = context
        self._skips_cache = context.options.full_logs
        installation = self.language.install(options, has_tests=has_tests)
        recipe = Recipe(
            name="the suite's packages",
            commands=installation.commands,
            env={"PYTHONHASHSEED": "0"},
            workers=("codegen",),
            image=options.image,
            default_image=installation.default_image,
        )
        self._recipe = installation.service.added_to(recipe) if installation.service else recipe
        self._limits = {"timeout": options.timeout, "exhaustive": context.options.exhaustive}
        start = partial(CodeWorker, python=installation.python, limits=self._limits)
        # They share no job: a scoring function and a reference know the expected output, and the compiler stays warm.
        self._for_yardstick, self._for_compiler = (partial(start, module="codegen.server") for _ in range(2))
        self._for_code = partial(start, module=installation.server, opening=installation.opening)
        self._for_reference = self._for_code if self.language.shares_jobs else self._for_yardstick

    def check(self) -> None:
        """Set up now, before any money is spent, unless this recipe is known to work."""

        def start_one() -> bool:
            with self._context.pool.lease(self._recipe, self._for_code) as worker:
                if not worker.has_program(name := self.language.program):
                    raise SetupError(f"the sandbox has no `{name}`; give the suite an `image` that has it")
            return True

        if self.language.program:
            self._context.cache.fetch("codegen", digest(self._identity, self._options.language), start_one)

    def always_cached(self) -> CodeRunner:
        """With the same jobs, for runs whose logs nobody reads."""
        runner = copy.copy(self)
        runner._skips_cache = False
        return runner

    def check_input(self, task: CodegenCase, pair: Pair) -> CodeResult:
        request = self.language.check_input(task, pair)
        return self._run(self._for_reference, request) if request else CodeResult()

    def call(self, code: str, task: CodegenCase, pair: Pair, rerun: str, *, is_reference: bool = False) -> Observation:
        if not self.language.program:
            return Observation(CodeResult(self.language.value_of(code, pair)))
        if (built := self._compiled(code)).error:
            return Observation(built)
        request, start = self.language.call(built.value, task, pair), self._start(is_reference)
        if not pair.is_from_reference:
            return Observation(self._run(start, request, rerun))
        known = pair.reference_value
        reference = self.language.call(self._compiled(task.reference_code).value, task, pair)

        def beside_the_reference(run: Run) -> list[CodeResult]:
            """A reference's output may depend on the time or on the job, and a right answer's then does too."""
            if (answer := run(request)).error or answer.value == known:
                return [answer]
            run_reference = run if self._for_reference is start else partial(self._alone, self._for_reference)
            if (before := run_reference(reference)).error or before.value == known:
                return [answer]
            return [run(request), before, run_reference(reference)]

        def observe() -> list[CodeResult]:
            if self._for_reference is start:
                return self._in_one_job(start, beside_the_reference)
            return beside_the_reference(partial(self._alone, start))

        answer, *references = self._fetch((request, reference, known, self.today, rerun), observe)
        return Observation(answer, [each for each in references if not each.error])

    def call_reference(self, task: CodegenCase, pair: Pair) -> CodeResult:
        if not self.language.program:
            return CodeResult(self.language.value_of(task.reference_code, pair))
        if (built := self._compiled(task.reference_code)).error:
            return built
        return self._run(self._for_reference, self.language.call(built.value, task, pair), self.today)

    def call_together(self, codes: Sequence[str], task: CodegenCase, pair: Pair) -> list[CodeResult]:
        """Variants of the reference, in one job."""
        requests = [self.language.call(code, task, pair) for code in codes]
        together = partial(self._in_one_job, self._for_reference, lambda run: list(map(run, requests)))
        return self._fetch((requests, self.today), together)

    def test(
        self, code: str, tests: str, case: Mapping[str, Any], rerun: str, task: CodegenCase, *, is_reference: bool
    ) -> list[CodeResult]:
        """Each value maps each test's name to what went wrong with it, or None."""
        if (built := self._compiled(self.language.with_test(code, tests))).error:
            return [built]
        requests = self.language.tests(built.value, tests, case, task)
        return [self._run(self._start(is_reference), request, rerun) for request in requests]

    def call_scorer(self, source: str, function: str, arguments: Sequence[Any] | None) -> CodeResult:
        """With no arguments, the function is only looked for."""
        request = call_python(source, function) | ({} if arguments is None else {"arguments": arguments})
        return self._run(self._for_yardstick, request)

    def _start(self, is_reference: bool) -> Start:
        return self._for_reference if is_reference else self._for_code

    def _compiled(self, source: str) -> CodeResult:
        if (request := self.language.compile(source, self._options)) is None:
            return CodeResult(value=source)
        built = self._run(self._for_compiler, request | {"op": "compile"})
        if built.error.startswith(_BAD_OPTIONS):
            raise ConfigError(f"{built.error}; fix them")
        return built

    @cached_property
    def _identity(self) -> str:
        return digest(judging_identity(self._context.sandbox, self._recipe), self._limits)

    def _run(self, start: Start, request: Request, rerun: str = "") -> CodeResult:
        return self._fetch((request, rerun), lambda: [self._alone(start, request)])[0]

    def _fetch(self, key: object, compute: Callable[[], list[CodeResult]]) -> list[CodeResult]:
        if self._skips_cache:
            return compute()
        kept = self._context.cache.fetch(
            "codegen",
            digest(self._identity, key),
            lambda: list(map(vars, compute())),
            lambda results: not any(ran["stalled"] for ran in results),
        )
        return [CodeResult(**each) for each in kept]

    def _alone(self, start: Start, request: Request) -> CodeResult:
        return self._in_one_job(start, lambda run: [run(request)])[0]

    def _in_one_job(self, start: Start, work: Callable[[Run], list[CodeResult]]) -> list[CodeResult]:
        pool = self._context.pool

        def with_worker(worker: CodeWorker) -> list[CodeResult]:
            results = work(worker.run)
            if worker.is_dirty or self._context.options.exhaustive:
                pool.discard(worker)
            return results

        try:
            return pool.run(self._recipe, start, with_worker)
        except MessageTooLarge as error:
            raise ConfigError(f"a case's input is over {MAX_MESSAGE_BYTES // 2**20} MiB; shorten it") from error
        except CodeFault as fault:
            return [CodeResult(error=str(fault), log=fault.log)]
