"""Runs code in warm jobs, through the cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

from ci_eval.cache import digest
from ci_eval.config import strict_json
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SetupError
from ci_eval.sandbox.base import Job, Recipe
from ci_eval.sandbox.identity import judging_identity
from ci_eval.sandbox.worker_client import CodeFault, WorkerClient
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.languages.base import Request, load_language
from ci_eval.suites.codegen.languages.python import call_python
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.worker.core.channel import MAX_MESSAGE_BYTES, MessageTooLarge

_BAD_OPTIONS = "`compiler_options`"
# The worker keeps the code's limit, by a clock that a busy machine slows. After this it is taken for dead.
_SLOWDOWN, _CLEAN_UP_SECONDS = 10, 120

Start = Callable[[Job], WorkerClient]


@dataclass(frozen=True)
class CodeResult:
    value: Any = None
    error: str = ""  # why there is no value
    log: str = ""
    timed_out: bool = False
    stalled: bool = False


@dataclass(frozen=True)
class _Ended:
    log: str
    report: str = ""  # JSON from the code's own process, so it may be anything
    problem: str = ""  # why there is no report
    timed_out: bool = False
    stalled: bool = False
    spoilt: bool = False  # the job's files could not be put back


class CodeRunner:
    """Safe to share between threads."""

    def __init__(self, options: CodegenOptions, context: RunContext, *, has_tests: bool) -> None:
        self.language = load_language(options.language)
        self._options = options
        self._context = context
        installation = self.language.install(options, has_tests=has_tests)
        self._recipe = Recipe(
            name="the suite's packages",
            commands=installation.commands,
            env={"PYTHONHASHSEED": "0"},
            workers=("codegen",),
            image=options.image,
            default_image=installation.default_image,
        )
        # They share no job: a scoring function and a reference know the expected output, and the compiler stays warm.
        self._for_code, self._for_yardstick, self._for_compiler = (
            partial(WorkerClient, module="codegen.server", python=installation.python) for _ in range(3)
        )

    def check(self) -> None:
        """Set up now, before any money is spent, unless this recipe is known to work."""

        def start_one() -> bool:
            with self._context.pool.lease(self._recipe, self._for_code) as worker:
                if not worker.call("has_program", bool, _CLEAN_UP_SECONDS, name=(name := self.language.program)):
                    raise SetupError(f"the sandbox has no `{name}`; give the suite an `image` that has it")
            return True

        self._context.cache.fetch("codegen", digest(self._identity, self._options.language), start_one)

    def check_input(self, pair: Pair) -> str:
        """What is wrong with it, if anything."""
        request = self.language.check_input(pair)
        return self._run(self._for_yardstick, request).error if request else ""

    def call(self, code: str, task: CodegenCase, pair: Pair, rerun: str) -> CodeResult:
        return self._compiled(
            code, lambda built: self._run(self._for_code, self.language.call(built, task, pair), rerun)
        )

    def call_reference(self, code: str, task: CodegenCase, pair: Pair) -> CodeResult:
        return self._compiled(code, lambda built: self._run(self._for_yardstick, self.language.call(built, task, pair)))

    def test(self, code: str, tests: str, case: Mapping[str, Any], rerun: str) -> CodeResult:
        """The value maps each test's name to what went wrong with it, or None."""
        source = self.language.with_test(code, tests)
        return self._compiled(
            source, lambda built: self._run(self._for_code, self.language.test(built, tests, case), rerun)
        )

    def call_scorer(self, source: str, function: str, arguments: Sequence[Any] | None) -> CodeResult:
        """With no arguments, the function is only looked for."""
        request = call_python(source, function) | ({} if arguments is None else {"arguments": arguments})
        return self._run(self._for_yardstick, request)

    def _compiled(self, source: str, then: Callable[[str], CodeResult]) -> CodeResult:
        if (request := self.language.compile(source, self._options)) is None:
            return then(source)
        built = self._run(self._for_compiler, request, op="compile")
        if built.error.startswith(_BAD_OPTIONS):
            raise ConfigError(f"{built.error}; mend them")
        return built if built.error else then(built.value)

    @cached_property
    def _identity(self) -> str:
        return judging_identity(self._context.sandbox, self._recipe)

    def _run(self, start: Start, request: Request, rerun: str = "", op: str = "run") -> CodeResult:
        request = request | {"timeout": self._options.timeout, "exhaustive": self._context.options.exhaustive}
        if self._context.options.full_logs:
            return self._execute(start, op, request)
        key = digest(self._identity, request, rerun)
        kept = self._context.cache.fetch(
            "codegen", key, lambda: asdict(self._execute(start, op, request)), lambda ran: not ran["stalled"]
        )
        return CodeResult(**kept)

    def _execute(self, start: Start, op: str, request: Request) -> CodeResult:
        pool = self._context.pool

        def run(worker: WorkerClient) -> _Ended:
            ended = worker.call(op, _Ended, _SLOWDOWN * self._options.timeout + _CLEAN_UP_SECONDS, **request)
            if ended.spoilt or self._context.options.exhaustive:
                pool.discard(worker)
            return ended

        try:
            return _read(pool.run(self._recipe, start, run))
        except MessageTooLarge as error:
            raise ConfigError(f"a case's input is over {MAX_MESSAGE_BYTES // 2**20} MiB; shorten it") from error
        except CodeFault as fault:
            return CodeResult(error=str(fault), log=fault.log)


def _read(ended: _Ended) -> CodeResult:
    if ended.problem:
        return CodeResult(error=ended.problem, log=ended.log, timed_out=ended.timed_out, stalled=ended.stalled)
    try:
        report = strict_json.parse(ended.report)
        if "error" in report:
            return CodeResult(error=str(report["error"])[:1000] or "it failed", log=ended.log)
        return CodeResult(value=strict_json.parse(report["value"]), log=ended.log)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        return CodeResult(error=f"what it returned cannot be read: {error}", log=ended.log)
