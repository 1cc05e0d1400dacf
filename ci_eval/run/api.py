"""ci-eval from Python."""

from __future__ import annotations

import copy
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.sandboxes import DEFAULT_SANDBOX
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import Finish, Reply
from ci_eval.results import Cap
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import RunRequest
from ci_eval.sandbox import make_sandbox
from ci_eval.suites.codegen.cases import CodegenCase
from ci_eval.suites.codegen.entry import CaseEntry
from ci_eval.suites.codegen.evaluator import CodegenEvaluator
from ci_eval.suites.codegen.summary import summarise
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.worker.codegen.values import plain

_SUITE_KEYS = (
    "language",
    "dialect",
    "columns",
    "function",
    "returns",
    "packages",
    "image",
    "timeout",
    "scorers",
    "pass_score",
    "samples",
    "compiler_options",
)


def evaluate_codegen(
    generator_id: str,
    code_generator: Callable[[Any, str], str],
    test_cases: Iterable[Any],
    *,
    sandbox: str = DEFAULT_SANDBOX,
    **settings: Any,
) -> dict[str, Any]:
    """Call `code_generator(desired_schema, csv_sample)` for each case, then run and score the code that it returns.

    The cases are mappings with the keys of a cases file, or objects with those attributes, such as dataclasses.
    `settings` are keys of a codegen suite, such as `language`. The generator runs in this thread, under no budget;
    if it raises, its case fails. Bad input and a broken sandbox raise a `ci_eval.errors.CiEvalError`.
    """
    if unknown := sorted(settings.keys() - _SUITE_KEYS):
        raise ConfigError(f"evaluate_codegen has no setting `{unknown[0]}`; use one of {', '.join(_SUITE_KEYS)}")
    suite = _section({"kind": "codegen", "model": "generator", "cases": "test_cases", **settings}, "evaluate_codegen")
    entries = [_section(_fields(case), f"test_cases[{index}]") for index, case in enumerate(test_cases)]
    measures = Yardstick.read(suite, Tree.of_folder(Path.cwd()), entries)
    for task in measures.tasks:
        for name in {"desired_schema", "csv_sample"} - task.variables.keys():
            raise task.place.error(f"`{name}` is missing; add it")
    limits = _section({"kind": sandbox}, "evaluate_codegen: sandbox").parse(SandboxOptions)
    trust = trust_own(limits, RunRequest(config=Path(), environ=os.environ))
    with ExitStack() as stack:
        cache = Cache(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        jobs = stack.enter_context(closing(make_sandbox(trust.sandbox, cache, os.environ)))
        jobs.check()
        context = RunContext(budget=Budget(Cap()), cache=cache, sandbox=jobs, environ=os.environ, trust=trust)
        evaluator = stack.enter_context(closing(CodegenEvaluator(measures, context)))
        samples = range(measures.options.samples)
        results = {
            task.id: evaluator.judge(task.id, [_ask(code_generator, task) for _ in samples]) for task in measures.tasks
        }
    return summarise(generator_id, {name: trust.secrets.mask_record(each) for name, each in results.items()})


def _fields(case: Any) -> Any:
    """An object's attributes that are fields of a case. None is how a class says that one is not given."""
    if isinstance(case, Mapping) or not hasattr(case, "id"):
        return case
    given = {name: value for name in CaseEntry.model_fields if (value := getattr(case, name, None)) is not None}
    expects_null = (
        hasattr(case, "expected") and given.keys() & {"input", "args"} and not given.keys() & {"reference", "test"}
    )
    return {"expected": None} | given if expects_null else given


def _plain(value: Any) -> Any:
    if (converted := plain(value)) is value:
        raise TypeError(f"{type(value).__name__} is not JSON")
    return converted


def _section(value: Any, name: str) -> Section:
    try:
        plain = json.dumps(dict(value) if isinstance(value, Mapping) else value, allow_nan=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"{name}: {error}; give only what JSON can hold") from error
    return Section.from_value(json.loads(plain), name)


def _ask(code_generator: Callable[[Any, str], str], task: CodegenCase) -> Reply:
    try:
        text: object = code_generator(copy.deepcopy(task.variables["desired_schema"]), task.variables["csv_sample"])
    except Exception as error:
        return Reply(text="", finish=Finish.CRASHED, detail=f"{type(error).__name__}: {error}")
    if not isinstance(text, str):
        return Reply(text="", finish=Finish.CRASHED, detail=f"it returned {type(text).__name__}, not text")
    return Reply(text=text)
