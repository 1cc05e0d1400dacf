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
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.worker.core.channel import MAX_MESSAGE_BYTES, MessageTooLarge

NODE_IMAGE = "node:22-bookworm"
_VENV = ".venv"
# The worker keeps the code's limit, by a clock that a busy machine slows. After this it is taken for dead.
_SLOWDOWN, _CLEAN_UP_SECONDS = 10, 30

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

    def __init__(self, options: CodegenOptions, context: RunContext, *, needs_pytest: bool) -> None:
        self._options = options
        self._context = context
        self._recipe, python = _recipe(options, needs_pytest)
        # Two, so that they share no job: a scoring function is given the expected output.
        self._for_code, self._for_scoring = (
            partial(WorkerClient, module="codegen.server", python=python) for _ in "ab"
        )

    def check(self) -> None:
        """Set up now, before any money is spent, unless this recipe is known to work."""

        def start_one() -> bool:
            with self._context.pool.lease(self._recipe, self._for_code) as worker:
                if self._options.language == "javascript" and not worker.call("has_node", bool, _CLEAN_UP_SECONDS):
                    raise SetupError("the sandbox has no `node`; give the suite an `image` that has Node.js")
            return True

        self._context.cache.fetch("codegen", digest(self._identity, self._options.language), start_one)

    def call(self, code: str, function: str, arguments: Sequence[Any], draw: str) -> CodeResult:
        file = "solution.py" if self._options.language == "python" else "solution.js"
        request = {"action": self._options.language, "function": function, "arguments": arguments}
        return self._run(self._for_code, {file: code}, request, draw)

    def test(self, code: str, tests: str, case: Mapping[str, Any], draw: str) -> CodeResult:
        """The value maps each test's name to what went wrong with it, or None."""
        request = {"action": "pytest", "tests": "test_solution.py", "case": dict(case)}
        return self._run(self._for_code, {"solution.py": code, "test_solution.py": tests}, request, draw)

    def call_scorer(self, source: str, function: str, arguments: Sequence[Any] | None) -> CodeResult:
        """With no arguments, the function is only looked for."""
        request = {"action": "python", "function": function} | ({} if arguments is None else {"arguments": arguments})
        return self._run(self._for_scoring, {"solution.py": source}, request)

    @cached_property
    def _identity(self) -> str:
        return judging_identity(self._context.sandbox, self._recipe)

    def _run(self, start: Start, files: dict[str, str], request: dict[str, Any], draw: str = "") -> CodeResult:
        request = request | {"files": files, "timeout": self._options.timeout}
        if self._context.options.full_logs:
            return self._execute(start, request)
        # The order of an input's keys can matter to the code, and `digest` sorts them.
        key = digest(self._identity, self._context.options.exhaustive, repr(request), draw)
        kept = self._context.cache.fetch(
            "codegen", key, lambda: asdict(self._execute(start, request)), lambda ran: not ran["stalled"]
        )
        return CodeResult(**kept)

    def _execute(self, start: Start, request: dict[str, Any]) -> CodeResult:
        pool = self._context.pool

        def run(worker: WorkerClient) -> _Ended:
            ended = worker.call("run", _Ended, _SLOWDOWN * self._options.timeout + _CLEAN_UP_SECONDS, **request)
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


def _recipe(options: CodegenOptions, needs_pytest: bool) -> tuple[Recipe, str]:
    """And the Python that runs the worker."""
    python, commands = "python3", []
    is_python = options.language == "python"
    if is_python and (packages := (*options.packages, *(["pytest"] if needs_pytest else []))):
        python = f"{_VENV}/bin/python"
        commands = [("python3", "-m", "venv", _VENV), (python, "-m", "pip", "install", "--quiet", *packages)]
    elif options.packages:
        commands = [("npm", "install", "--prefix", ".", "--no-audit", "--no-fund", *options.packages)]
    recipe = Recipe(
        name="the suite's packages",
        commands=tuple(commands),
        env={"PYTHONHASHSEED": "0"},
        workers=("codegen",),
        image=options.image,
        default_image=None if is_python else NODE_IMAGE,
    )
    return recipe, python
