"""A Python function, called in a fork of a warm worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.languages.base import CodeLanguage, Installation, Request
from ci_eval.suites.codegen.options import CodegenOptions

_VENV = ".venv"


class PythonCode(CodeLanguage):
    name, program = "python", "python3"

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        if not (packages := (*options.packages, *["pytest"] * has_tests)):
            return Installation()
        python = f"{_VENV}/bin/python"
        return Installation(
            (("python3", "-m", "venv", _VENV), (python, "-m", "pip", "install", "--quiet", *packages)), python
        )

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        return call_python(code, task.function) | {"arguments": pair.arguments}

    def with_test(self, code: str, test: str) -> str:
        return code

    def test(self, code: str, test: str, case: Mapping[str, Any]) -> Request:
        files = {"solution.py": code, "test_solution.py": test}
        return {"action": "pytest", "files": files, "tests": "test_solution.py", "case": dict(case)}


def call_python(code: str, function: str) -> Request:
    """With no "arguments" added, the function is only looked for."""
    return {"action": "python", "files": {"solution.py": code}, "function": function}


LANGUAGE = PythonCode()
