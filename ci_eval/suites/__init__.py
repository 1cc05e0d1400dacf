"""The kinds of suite."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from ci_eval.suites.base import SuiteKind

# Modules by name, so that a run imports only the kinds that it uses.
KINDS = {
    "holes": "ci_eval.suites.holes.suite",
    "codegen": "ci_eval.suites.codegen.suite",
    "optimizer": "ci_eval.suites.optimizer.suite",
    "agent": "ci_eval.suites.agent.suite",
}


def import_kind(module: str) -> SuiteKind:
    return cast("SuiteKind", import_module(module))
