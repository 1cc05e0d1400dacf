"""A Python function, called in a fork of a warm worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.languages.base import CodeLanguage, Installation, Request, python_installation
from ci_eval.suites.codegen.options import CodegenOptions


class PythonCode(CodeLanguage):
    name, program = "python", "python3"
    empty_function = "def NAME(*arguments, **keywords):\n    return None\n"

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        return python_installation((*options.packages, *["pytest"] * has_tests))

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        return call_python(code, task.function) | {"arguments": pair.arguments}

    def with_test(self, code: str, test: str) -> str:
        return code

    def tests(self, code: str, test: str, case: Mapping[str, Any], task: CodegenCase) -> list[Request]:
        files = {"solution.py": code, "test_solution.py": test}
        return [{"action": "pytest", "files": files, "tests": "test_solution.py", "case": dict(case)}]


def call_python(code: str, function: str) -> Request:
    """With no "arguments" added, the function is only looked for."""
    return {"action": "python", "files": {"solution.py": code}, "function": function}


LANGUAGE = PythonCode()
