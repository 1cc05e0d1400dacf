"""The ways to score a program."""

from __future__ import annotations

from importlib import import_module
from typing import cast

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.suites.codegen.scorers.base import Scorer

SCORERS = {
    "equals": "ci_eval.suites.codegen.scorers.equals",
    "fields": "ci_eval.suites.codegen.scorers.equals",
    "schema": "ci_eval.suites.codegen.scorers.schema",
    "pytest": "ci_eval.suites.codegen.scorers.pytest_file",
    "function": "ci_eval.suites.codegen.scorers.function",
}


def read_scorer(section: Section, tree: Tree) -> Scorer:
    """Validate one entry of `scorers`."""
    return cast(Scorer, import_module(section.choose("type", SCORERS)).load(section, tree))
