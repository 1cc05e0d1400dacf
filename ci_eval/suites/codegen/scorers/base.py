"""What a scorer is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from ci_eval.config.section import Options, Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.attempt import Attempt, Mark
from ci_eval.suites.codegen.cases import CodegenCase
from ci_eval.suites.codegen.runner import CodeRunner


class ScorerOptions(Options):
    """A sample's score is the weighted mean of its scorers' marks."""

    type: str
    """`equals`, `fields`, `schema`, `pytest` or `function`."""
    weight: float = Field(1, gt=0, le=1e6)
    """Its share of the score, against the other scorers' weights."""


@dataclass(frozen=True)
class Scorer(ABC):
    """Each scorer's module has a `load(section, tree)`, which gives one of these."""

    options: ScorerOptions
    # From the repository's root, a file of its own that the subject must not see.
    hidden_file: str | None = field(default=None, kw_only=True)

    @abstractmethod
    def basis(self, task: CodegenCase) -> Any:
        """As JSON, all besides its options and the case's pairs that decides a mark.

        Raises `ConfigError` if the case lacks what this scorer needs.
        """

    @abstractmethod
    def mark(self, attempt: Attempt) -> Mark: ...

    def check(self, tasks: list[CodegenCase], runner: CodeRunner) -> None:  # noqa: B027
        """The checks that are too slow for `basis`. They come before any money is spent."""


def read_file(section: Section, tree: Tree) -> str:
    try:
        return tree.text(section.value)
    except ConfigError as error:
        raise section.error(str(error)) from error


def need_input(task: CodegenCase, scorer: str) -> None:
    if not task.pairs:
        raise task.place.error(f"the `{scorer}` scorer needs an input; add `csv_full`, `input`, `args` or `pairs`")
