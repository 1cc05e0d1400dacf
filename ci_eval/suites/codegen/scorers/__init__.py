"""The ways to score a program."""

from __future__ import annotations

from types import ModuleType

from ci_eval.suites.codegen.scorers import equals, function, pytest_file, schema

SCORERS: dict[str, ModuleType] = {
    "equals": equals,
    "fields": equals,
    "schema": schema,
    "pytest": pytest_file,
    "function": function,
}
