"""What a `kind: holes` suite may say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.projects.options import RepositoryOptions
from ci_eval.suites.holes.hole import Hole, Kind, read_holes
from ci_eval.suites.subjects import PromptedOptions
from ci_eval.toolchains.base import ProjectOptions

MAX_HOLES = 100_000


class HoledRepositoryOptions(RepositoryOptions, ProjectOptions):
    """A project to cut holes in. It takes the keys of an entry in testbed's repositories file."""

    holes: int = Field(100, ge=1, le=MAX_HOLES, strict=True)
    """How many holes to generate from the suite's `seed`."""
    kinds: tuple[Kind, ...] = Field(("line",), min_length=1)
    """What generated holes cut, in turn: the rest of a line, a block's body of 2 to 15 lines, or a function's body
    of up to 30."""
    holes_file: str | None = None
    """A file of holes to use. `holes` and `kinds` then say what `ci-eval holes generate` writes to it."""


class HolesOptions(PromptedOptions):
    """Cuts holes in real projects, has the model fill them, and runs the projects' tests."""

    kind: Literal["holes"]
    model: str | Annotated[tuple[str, ...], Field(min_length=1)]
    """A name from `models`. Several models or prompts make a grid."""
    prompt: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """A template with the variables `prefix` and `suffix` (the whole file around the cut), `path`, `language`,
    `kind` and `related`. The default suits the model."""
    system: str | None = None
    """A template for the system message."""
    related: int | None = Field(None, ge=0, le=20, strict=True)
    """How many 16-line snippets of other source files `related` holds: by default 3 if a template uses it. None
    comes from a test or holds the answer."""
    repositories: tuple[HoledRepositoryOptions, ...] = ()
    """The projects to cut holes in."""
    testbed: str | None = None
    """A repositories file of llm-ls's testbed, with its holes in `holes/` and its local sources in `repositories/`."""
    samples: int = Field(1, ge=1, le=1000, strict=True)
    """Answers for each hole. Its score is their mean."""
    fail_fast: bool = False
    """Stop at the first failing test. The scores are the same, but `tests_passed` is absent."""
    recheck: float = Field(0.02, ge=0, le=1)
    """The share of holes that are also judged with no shortcut, as a check of the shortcuts."""
    score_all: bool = False
    """Score duplicate holes and those that need no answer, as testbed does."""

    MEASURING = frozenset({"samples", "fail_fast", "recheck", "score_all"})
    NAMING = PromptedOptions.NAMING | {"repositories", "testbed"}

    @model_validator(mode="after")
    def _has_repositories(self) -> Self:
        if not self.repositories and not self.testbed:
            raise ValueError("there is nothing to cut holes in; add `repositories` or `testbed`")
        return self


@dataclass(frozen=True)
class ConfiguredRepository:
    """A repository as configured, with its file of holes read."""

    options: HoledRepositoryOptions
    section: Section
    listed: tuple[Hole, ...] | None = None

    @classmethod
    def load(cls, options: HoledRepositoryOptions, section: Section, tree: Tree) -> ConfiguredRepository:
        if options.holes_file is None:
            return cls(options, section)
        try:
            data = tree.read(options.holes_file)
        except ConfigError as error:
            raise section.at("holes_file").error(str(error)) from error
        return cls(options, section, tuple(read_holes(data, tree.locate(options.holes_file))))
