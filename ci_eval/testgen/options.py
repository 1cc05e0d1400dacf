"""The settings of the loop, and of the project that gets tests."""

from __future__ import annotations

import operator
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from ci_eval.config.section import OneOf, Options, suggest
from ci_eval.errors import ConfigError
from ci_eval.projects.options import RepositoryOptions
from ci_eval.testgen.strategies import DEFAULT_STRATEGY, STRATEGIES
from ci_eval.testgen.strategies.base import Schedule
from ci_eval.toolchains.base import Argument, Program

GeneratorName = Literal["model", "unit", "property", "fuzz", "mutate", "cross", "routes", "repair"]
ScopeName = Literal["module", "package"]
StrategyName = Annotated[str, OneOf(STRATEGIES.keys)]


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]


class Weights(Options):
    """The reward of a batch is coverage·ΔC + mutation·ΔM + failures·F − redundancy·R − cost·K."""

    coverage: float = Field(0.4, ge=0, le=1)
    """For the gain in coverage. With the next two, it adds up to 1."""
    mutation: float = Field(0.55, ge=0, le=1)
    """For the gain in killed mutants."""
    failures: float = Field(0.05, ge=0, le=1)
    """For new suspected bugs."""
    redundancy: float = Field(0.01, ge=0, le=10)
    """Against tests that resemble earlier ones."""
    cost: float = Field(0.05, ge=0, le=10)
    """Against what the batch cost."""

    @model_validator(mode="after")
    def _sums_to_one(self) -> Weights:
        if abs((total := self.coverage + self.mutation + self.failures) - 1) > 1e-6:
            raise ValueError(f"`coverage`, `mutation` and `failures` add up to {total:g}; give all three, adding to 1")
        return self


class Settings(Options):
    """How the optimizer works. A change may alter these, and each side runs its own."""

    strategy: StrategyName = DEFAULT_STRATEGY
    """What picks the generator, the function and the knobs of each batch."""
    generators: tuple[GeneratorName, ...] | None = Field(None, min_length=1)
    """Those that the strategy may use. By default `[model]` in a suite that names one, and else all."""
    reward: Weights = Weights()
    """What counts as a gain."""
    schedule: Schedule = "learned"
    """Of the model's temperature."""
    max_similarity: float = Field(0.9, ge=0, le=1)
    """A test this much like one in the pool is dropped, unless it adds a line, a branch or a kill."""
    patience: int = Field(3, ge=0)
    """Stop after so many iterations in a row that gain less than `min_gain`; 0 never stops early."""
    min_gain: float = Field(0.0005, ge=0, le=1)
    """The least gain that counts as one."""


class TargetOptions(RepositoryOptions):
    """The project that gets tests."""

    # As in a holes suite. Left out of a dump while unset, so that the hashes in stored studies stay as they were.
    language: Literal["python", "java"] | None = Field(None, exclude_if=operator.not_)
    """That of most files under `src_path` by default."""
    runner: Literal["pytest", "maven"] | None = Field(None, exclude_if=operator.not_)
    """It follows the language."""
    runner_extra_args: tuple[Argument, ...] = Field((), exclude_if=operator.not_)
    """Further arguments for pytest, such as the files of the project's own tests."""
    build_command: Program | None = Field(None, exclude_if=operator.not_)
    """Runs once, at the end of set-up."""
    build_args: tuple[Argument, ...] = Field((), exclude_if=operator.not_)
    """Its arguments."""
    modules: Names = ()
    """Globs of module or class names; all under `src_path` by default."""
    existing_tests: bool = False
    """Start from the project's own tests, and write only what they lack."""

    def select(self, known: Collection[str], label: str) -> list[str]:
        """Those of a project's modules that `modules` names."""
        if not known:
            raise ConfigError(f"{label} has no function under its `src_path`; point that at the code to test")
        for pattern in self.modules:
            if not any(fnmatchcase(name, pattern) for name in known):
                raise ConfigError(f"no module of {label} matches `{pattern}`; {suggest(pattern, list(known)[:50])}")
        return [name for name in known if any(fnmatchcase(name, each) for each in self.modules or ("*",))]
