"""Runs code in warm jobs, through the cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ci_eval.cache import digest
from ci_eval.config import strict_json
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SandboxError, SetupError
from ci_eval.sandbox.base import Ending, Job, Recipe, WorkerLost
from ci_eval.sandbox.pool import Pool
from ci_eval.sandbox.starter import Starter
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.worker.codegen.fork import MAX_STRETCH
from ci_eval.worker.core.channel import MAX_MESSAGE_BYTES, MessageTooLarge

NODE_IMAGE = "node:22-bookworm"
_VENV = ".venv"
_START_SECONDS = 300
# The worker keeps the deadline. It needs this long, at most, to clean up after the code and say so.
_CLEAN_UP_SECONDS = 30


@dataclass(frozen=True)
class CodeResult:
    value: Any = None
    error: str = ""  # why there is no value
    log: str = ""


class _Worker:
    def __init__(self, job: Job, python: str) -> None:
        self.close = job.close
        try:
            self.channel = job.spawn("codegen.server", python=python)
            self.has_node = bool(self.channel.receive(_START_SECONDS)["node"])
        except BaseException as error:
            job.close()
            if isinstance(error, WorkerLost):
                raise SandboxError(f"before it ran any code, {error}") from error
            raise


class CodeRunner:
    """Safe to share between threads."""

    def __init__(self, options: CodegenOptions, context: RunContext, *, needs_pytest: bool) -> None:
        self._options = options
        self._context = context
        self._recipe, self._python = _recipe(options, needs_pytest)
        self._starter = Starter(context.sandbox, self._recipe)
        self._for_code = Pool(self._start)
        # Apart, as a scoring function is given the expected output.
        self._for_scoring = Pool(self._start)

    def check(self) -> None:
        """Set up now, before any money is spent, unless this recipe is known to work."""

        def start_one() -> bool:
            self._context.announce("Setting up the sandbox for generated code")
            with self._context.slots, self._for_code.lease() as worker:
                if self._options.language == "javascript" and not worker.has_node:
                    raise SetupError("the sandbox has no `node`; give the suite an `image` that has Node.js")
            return True

        self._context.cache.fetch("codegen", digest(self._identity, self._options.language), start_one)

    def call(self, code: str, function: str, arguments: Sequence[Any]) -> CodeResult:
        file = "solution.py" if self._options.language == "python" else "solution.js"
        request = {"action": self._options.language, "function": function, "arguments": arguments}
        return self._run(self._for_code, {file: code}, request)

    def test(self, code: str, tests: str, case: Mapping[str, Any]) -> CodeResult:
        """The value maps each test's name to what went wrong with it, or None."""
        request = {"action": "pytest", "tests": "test_solution.py", "case": dict(case)}
        return self._run(self._for_code, {"solution.py": code, "test_solution.py": tests}, request)

    def call_scorer(self, source: str, function: str, arguments: Sequence[Any] | None) -> CodeResult:
        """With no arguments, the function is only looked for."""
        request = {"action": "python", "function": function} | ({} if arguments is None else {"arguments": arguments})
        return self._run(self._for_scoring, {"solution.py": source}, request)

    def close(self) -> None:
        self._for_code.close()
        self._for_scoring.close()

    @cached_property
    def _identity(self) -> str:
        return self._context.sandbox.identify(self._recipe)

    def _start(self) -> _Worker:
        return _Worker(self._starter.start(), self._python)

    def _run(self, pool: Pool[_Worker], files: dict[str, str], request: dict[str, Any]) -> CodeResult:
        request = request | {"files": files, "timeout": self._options.timeout}
        if self._context.options.full_logs:
            return self._execute(pool, request)
        # The order of an input's keys can matter to the code, and `digest` sorts them.
        key = digest(self._identity, self._context.options.exhaustive, repr(request))
        return CodeResult(**self._context.cache.fetch("codegen", key, lambda: asdict(self._execute(pool, request))))

    def _execute(self, pool: Pool[_Worker], request: dict[str, Any]) -> CodeResult:
        with self._context.slots:
            self._context.budget.check()
            try:
                with pool.lease() as worker:
                    worker.channel.send(request)
                    ended = worker.channel.receive(MAX_STRETCH * self._options.timeout + _CLEAN_UP_SECONDS)
                    if ended.get("spoilt") or self._context.options.exhaustive:
                        pool.discard(worker)
            except MessageTooLarge as error:
                raise ConfigError(f"a case's input is over {MAX_MESSAGE_BYTES // 2**20} MiB; shorten it") from error
            except WorkerLost as lost:
                if lost.ending is Ending.EXITED and lost.raised:
                    raise SandboxError(f"the worker that runs generated code failed: {lost.log[-2000:]}") from lost
                deeds = {Ending.EXITED: "brought down its job", Ending.TIMED_OUT: "timed out"}
                return CodeResult(error=f"it {deeds.get(lost.ending, f'ran {lost.ending}')}", log=lost.log)
        return _read(ended)


def _read(ended: dict[str, Any]) -> CodeResult:
    """The report comes from the code's own process, so it may be anything."""
    log = ended["log"]
    if "problem" in ended:
        return CodeResult(error=ended["problem"], log=log)
    try:
        report = strict_json.parse(ended["report"])
        if "error" in report:
            return CodeResult(error=str(report["error"])[:1000] or "it failed", log=log)
        return CodeResult(value=strict_json.parse(report["value"]), log=log)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        return CodeResult(error=f"what it returned cannot be read: {error}", log=log)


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
        image=options.image,
        default_image=None if is_python else NODE_IMAGE,
    )
    return recipe, python
