"""What a fork can be asked to do. Each action reports a `value` as JSON text, or an `error`."""

from __future__ import annotations

import functools
import importlib
import json
import os
import random
import sys
import tempfile
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from . import shell
from .values import plain

Request = dict[str, Any]
Report = dict[str, Any]

MODULE = "solution"
_NODE_RUNNER = os.path.join(os.path.dirname(__file__), "runner.cjs")


def call_python(request: Request, results: int) -> Report:
    """With no `arguments`, this only checks that the function is there."""
    encode = json.JSONEncoder(allow_nan=False).encode
    _enter_project()
    try:
        function = getattr(importlib.import_module(MODULE), request["function"], None)
        if not callable(function):
            return {"error": f"it defines no function `{request['function']}`"}
        value = function(*request["arguments"]) if "arguments" in request else None
        if isinstance(value, Coroutine):
            value = importlib.import_module("asyncio").run(value)
    except BaseException as error:
        return {"error": _describe(error)}
    try:
        return {"value": encode(plain(value))}
    except Exception as error:
        return {"error": f"what it returned is not serialisable: {error}"}


def call_javascript(request: Request, results: int) -> Report:
    with tempfile.TemporaryFile() as file:
        file.write(json.dumps(request).encode())
        file.seek(0)
        os.dup2(file.fileno(), 0)
    os.set_inheritable(results, True)
    os.execvp("node", ["node", _NODE_RUNNER, str(results)])


@functools.cache
def warm_pytest() -> None:
    with suppress(ImportError):  # the fork meets it again, and reports it
        for name in importlib.import_module("_pytest.config").default_plugins:
            importlib.import_module(f"_pytest.{name}")
        importlib.import_module("pytest")


def run_pytest(request: Request, results: int) -> Report:
    from .testing import run_tests

    encode = json.JSONEncoder().encode
    _enter_project()
    return {"value": encode(run_tests(request["tests"], request["case"]))}


def _enter_project() -> None:
    sys.path.insert(0, os.getcwd())
    sys.dont_write_bytecode = True
    random.seed(0)


def _describe(error: BaseException) -> str:
    """Also prints the traceback, from the code's own first frame."""
    trace = error.__traceback__
    while trace and not _is_the_codes(trace.tb_frame.f_code.co_filename):
        trace = trace.tb_next
    with suppress(Exception):  # the code may have closed stderr
        traceback.print_exception(type(error), error, trace)
    lines = [frame.lineno for frame in traceback.extract_tb(trace) if _is_the_codes(frame.filename)]
    if isinstance(error, SyntaxError) and not lines:
        return f"{type(error).__name__}: {error.msg} (line {error.lineno})"
    summary = traceback.format_exception_only(type(error), error)[-1].strip()[:500]
    return f"{summary} (line {lines[-1]})" if lines else summary


def _is_the_codes(path: str) -> bool:
    return os.path.basename(path) == f"{MODULE}.py"


ACTIONS: dict[str, Callable[[Request, int], Report]] = {
    "python": call_python,
    "javascript": call_javascript,
    "pytest": run_pytest,
    "bash": shell.run_script,
    "bash_test": shell.run_script_with_test,
}
