"""The seam between a run and the kinds of suite.

Each side reads its config into a `Suite`. The run opens the base's, the yardstick, as an `Evaluator`, and puts the
`Subject` of each side on it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from ci_eval.config.checks import Check
from ci_eval.config.schema import SuiteOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import Part
from ci_eval.results import CaseResult, SourceLine, Spend


class OpenResponder(Protocol):
    @property
    def description(self) -> str:
        """For people: a model's name, or a server's version and hash."""

    def close(self) -> None: ...


class Responder(Protocol):
    """What answers for a subject: a model or an agent. Subjects whose responders have the same parts share one."""

    @property
    def name(self) -> str: ...

    @property
    def parts(self) -> Sequence[Part]: ...

    @property
    def concurrency(self) -> int: ...

    def worst_cost(self, prompt: Prompt) -> Spend: ...

    def open(self, context: RunContext) -> OpenResponder: ...


class Subject(Protocol):
    """What a change may alter. Two are the same only if all their parts are."""

    @property
    def parts(self) -> Sequence[Part]: ...

    @property
    def model(self) -> ModelSpec | None:
        """The entry of `models` that it calls, whose endpoints and price the base decides on."""

    @property
    def responder(self) -> Responder | None: ...

    @property
    def cell(self) -> tuple[str, str] | None:
        """The names of its model and prompt, if the suite lists several."""

    @property
    def matching_keys(self) -> tuple[object, object, object]:
        """What tells it in the other side's grid, the surest first."""

    @property
    def unmeasurable(self) -> str:
        """After `on_cases_of`: why a comparison with that base would miss an edit. Empty if it would not."""

    def with_part_of(self, other: Subject, part: Part) -> Self | None:
        """With that one part as the other has it, to find the one at fault. None if it cannot be undone alone."""

    def with_model(self, model: ModelSpec) -> Self: ...

    def on_cases_of(self, base: Subject | None) -> Self:
        """Made ready for the base's cases, or with None for its own."""

    def question(self, prompt: Prompt) -> str:
        """What it is asked, for people."""


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    # A hash of what measures this case, so that a run can tell which cases a change edits.
    fingerprint: str
    group: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    must_pass: bool = False
    source: SourceLine | None = None
    checks: tuple[Check, ...] = ()  # the run adds the suite's
    has_only_checks: bool = False  # its score is then the share of them that are kept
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

    def prompts(self, case: Case, subject: Any) -> Sequence[Prompt]:
        """One prompt for each call that `run` would make at most, so that a bad template costs nothing."""

    def run(self, case: Case, subject: Any, responder: Any, sample: SampleId) -> CaseResult:
        """Ask, then judge. The subject is one of this kind of suite, and comes with its responder open.

        Lets `ProviderError`, `SandboxError`, `SetupError` and `BudgetExhausted` through; the run records `errored`.
        """

    def judge_reference(self, case: Case) -> CaseResult:
        """The result of its known good answer; `skipped` if it has none."""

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

    @property
    def case_names(self) -> Collection[str]:
        """Those of its cases, or of what they are made from, as far as they are known with nothing set up."""

    def open(self, context: RunContext) -> Evaluator:
        """Find the cases, setting up only what the cache cannot answer. Spends no money.

        Raises `ConfigError` for bad input, and `SetupError` if no case can run.
        """


class SuiteKind(Protocol):
    """What the `suite` module of each kind's package provides."""

    @property
    def OPTIONS(self) -> type[SuiteOptions]: ...

    def load(self, section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> Suite: ...
