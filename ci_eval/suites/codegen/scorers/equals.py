"""`equals`: all or nothing. `fields`: the share of fields that match."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.suites.codegen.attempt import FULL_MARKS, Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.difference import JsonComparer
from ci_eval.suites.codegen.scorers.base import Scorer, ScorerOptions, need_input


class EqualsOptions(ScorerOptions):
    """Compares the output with what is expected. 1.0 equals 1, while `true` and `"1"` do not."""

    type: Literal["equals", "fields"]
    """`equals` gives 0 or 1, and needs every pair. `fields` gives the share of fields that match, as a mean over the
    pairs. An extra field counts as a wrong one."""
    tolerance: float = Field(0, ge=0)
    """Numbers may differ by this much."""
    relative_tolerance: float = Field(0, ge=0)
    """Numbers may differ by this share of the expected one."""
    unordered: bool = False
    """Lists, at any depth, may be in any order."""


@dataclass(frozen=True)
class Equals(Scorer):
    options: EqualsOptions

    def basis(self, task: CodegenCase) -> None:
        need_input(task, self.options.type)
        if not task.reference and not all(pair.has_expected for pair in task.pairs):
            raise task.place.error(
                "the expected output is missing; add `expected`, `expected_json_out` or a `reference`"
            )

    def mark(self, attempt: Attempt) -> Mark:
        is_partial = self.options.type == "fields"
        comparison = JsonComparer(self.options.tolerance, self.options.relative_tolerance, self.options.unordered)

        def judge(output: Any, pair: Pair) -> Mark:
            found = attempt.runner.language.compare(comparison, output, attempt.task, pair)
            if not found.count:
                return FULL_MARKS
            return Mark.failing(ValidationStep.MATCH, str(found), found.matched / found.fields if is_partial else 0.0)

        return attempt.mark_outputs(judge, partial=is_partial)


def load(section: Section, tree: Tree) -> Equals:
    return Equals(section.parse(EqualsOptions))
