"""The seam between a run and the kinds of suite.

Each side reads its config into a `Suite`. The run opens the base's, the yardstick, as an `Evaluator`, and puts the
`Subject` of each side on it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.schema import SuiteOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models.base import Model, ModelSpec, Prompt
from ci_eval.results import CaseResult, SourceLine

DEFAULT_DRAW = "0"


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a change may alter. A run may mix the parts of two subjects to find the one at fault."""

    model: ModelSpec | None
    prompts: Mapping[str, PromptTemplate] = field(default_factory=dict)  # by role, such as "prompt" or "system"
    # Whether each prompt is a part of its own, which a run can undo alone.
    has_separate_prompts: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON
    # Prompt variables by case id, as JSON. A case that is not here keeps the evaluator's.
    variables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # What measures each of those cases, by which a case is still known after it is renamed.
    case_fingerprints: Mapping[str, str] = field(default_factory=dict)
    # The names of its model and prompt, if the suite lists several.
    cell: tuple[str, str] | None = None

    def question(self, prompt: Prompt) -> str:
        """For people. A program whose suite gives no prompt builds its own, from the case's variables."""
        is_program = self.model is not None and self.model.style == "program"
        if is_program and prompt.variables and "prompt" in self.prompts and self.prompts["prompt"].is_built_in:
            given = {name: value for name, value in prompt.variables.items() if value not in ("", [], ())}
            return json.dumps(given, indent=1, ensure_ascii=False, default=str)
        return prompt.text


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    # A hash of what measures this case, so that a run can tell which cases a change edits.
    fingerprint: str
    group: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    must_pass: bool = False
    source: SourceLine | None = None
    # Known without asking any subject: `skipped` (a hole that needs no answer) or `errored` (a failed set-up).
    settled: CaseResult | None = None


class Evaluator(Protocol):
    """The yardstick, ready to measure. Safe to share between threads."""

    @property
    def cases(self) -> Sequence[Case]: ...

    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the report, such as flaky tests left out. Read after the cases have run."""

    @property
    def revision(self) -> int:
        """Rises when it finds that the results so far no longer hold here, as when a dependency has moved."""

    def prompts(self, case: Case, subject: Subject) -> Sequence[Prompt]:
        """One prompt for each call that `run` would make at most, so that a bad template costs nothing."""

    def run(self, case: Case, subject: Subject, model: Model | None, draw: str) -> CaseResult:
        """Ask, then judge. Sample i is asked for as f"{draw}:{i}", so another `draw` gives fresh samples.
        Another `draw` also runs the code again, even if it is the same, so that no flake confirms itself.

        Lets `ProviderError`, `SandboxError`, `SetupError` and `BudgetExhausted` through; the run records `errored`.
        """

    def close(self) -> None: ...


class Suite(Protocol):
    """One side's validated suite. Making one reads files, but starts, downloads and heavily imports nothing."""

    @property
    def options(self) -> SuiteOptions: ...

    @property
    def subjects(self) -> Sequence[Subject]:
        """One, or one for each cell of a grid."""

    @property
    def other_models(self) -> Sequence[ModelSpec]:
        """Any that it calls besides its subjects', so that the run can hold them to the allowed endpoints."""

    @property
    def yardstick(self) -> str:
        """A hash of all that measures, except the contents of `local` sources."""

    def open(self, context: RunContext) -> Evaluator:
        """Find the cases, setting up only what the cache cannot answer. Spends no money.

        Raises `ConfigError` for bad input, and `SetupError` if no case can run.
        """


class SuiteKind(Protocol):
    """What the `suite` module of each kind's package provides."""

    @property
    def OPTIONS(self) -> type[SuiteOptions]: ...

    def load(self, section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> Suite: ...
