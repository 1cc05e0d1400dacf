"""The keys of `kind: optimizer`."""

from __future__ import annotations

from pydantic import Field

from ci_eval.config.schema import SuiteOptions
from ci_eval.testgen.embedding import EmbeddingOptions
from ci_eval.testgen.options import Names, ScopeName, Settings, TargetOptions

DEFAULT_ITERATIONS = 20


class OptimizerOptions(SuiteOptions, Settings):
    model: str | None = None
    """An entry of `models`. Leave it out to use only the generators that need none."""
    prompts: Names = ()
    """Templates for the strategy to choose among; the built-in ones by default."""
    policy: str | None = None
    """A file of what the strategy learned on an earlier run."""
    repository: TargetOptions
    scope: ScopeName = "module"
    """With `package`, the Python modules of each seed share one run, whose tests enter through the public API."""
    lines: dict[str, tuple[int, ...]] | None = None
    """The only lines to aim at and to score, by path from the source's root."""
    seeds: int = Field(1, ge=1, le=1000)
    """Runs for each module."""
    iterations: int | None = Field(None, ge=1, le=100_000)
    """Batches in each run; 20 unless `minutes` is given."""
    minutes: float | None = Field(None, gt=0)
    """Time for one side, shared among its runs. Such runs neither replay nor are cached."""
    reruns: int = Field(3, ge=0, le=100)
    """How often kept and failing tests run again in a fresh interpreter, to find flaky ones."""
    embedding: EmbeddingOptions = EmbeddingOptions()
    bugs: str | None = None
    """A file that marks suspected bugs as confirmed or dismissed."""

    MEASURING = frozenset({"repository", "scope", "lines", "seeds", "iterations", "minutes", "reruns", "embedding"})
    NAMING = frozenset({"model", "prompts", "policy", "bugs"})
