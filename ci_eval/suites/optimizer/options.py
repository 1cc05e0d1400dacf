"""The keys of `kind: optimizer`."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from ci_eval.config.schema import SuiteOptions
from ci_eval.testgen.embedding import EmbeddingOptions
from ci_eval.testgen.options import Names, Settings, TargetOptions

DEFAULT_ITERATIONS = 20
# The second batch sees the first one's gaps and error.
FUNCTION_ITERATIONS = 2
# Enough to block a drop of 15 points four times in five; benchmarks/README.md has the simulation.
MIN_FUNCTION_CASES = 100


class OptimizerOptions(SuiteOptions, Settings):
    """Writes tests for a project, and scores them by the mutants that they kill."""

    model: str | None = None
    """An entry of `models`. Leave it out to use only the generators that need none."""
    prompts: Names = ()
    """Templates for the strategy to choose among; the built-in ones by default."""
    policy: str | None = None
    """A file of what the strategy learned on an earlier run."""
    repository: TargetOptions
    """The project that gets tests."""
    scope: Literal["function", "module", "package"] = "function"
    """What one run aims at. With `package`, the Python modules of each seed share a run, whose tests enter through the
    public API. The default is `module` in a suite that sets `seeds`, `iterations` or `minutes`."""
    # Left out of a dump as it stands, so that the cases in stored reports stay the same cases.
    scored_tests: Literal["model", "all"] = Field("model", exclude_if=lambda value: value == "model")
    """Where a model is asked, whose kills make the score. `model` leaves out what the project's tests kill."""
    lines: dict[str, tuple[int, ...]] | None = None
    """The only lines to aim at and to score, by path from the source's root."""
    seeds: int | None = Field(None, ge=1, le=1000)
    """Runs for each function or module. By default 1 for a module, and for functions as many as give 100 cases."""
    iterations: int | None = Field(None, ge=1, le=100_000)
    """Batches in each run; 2 for a function and 20 for a module, unless `minutes` is given."""
    minutes: float | None = Field(None, gt=0)
    """Time for one side, shared among its runs. Such runs neither replay nor are cached."""
    reruns: int = Field(3, ge=0, le=100)
    """How often kept and failing tests run in a fresh interpreter, to find flaky ones. For functions, once."""
    embedding: EmbeddingOptions = EmbeddingOptions()
    """What measures how alike two tests are."""
    bugs: str | None = None
    """A file that marks suspected bugs as confirmed or dismissed."""

    MEASURING = frozenset(
        {"repository", "scope", "scored_tests", "lines", "seeds", "iterations", "minutes", "reruns", "embedding"}
    )
    NAMING = frozenset({"model", "prompts", "policy", "bugs"})

    @property
    def limits_calls(self) -> bool:
        return not (self.model and self.minutes and not self.iterations)
