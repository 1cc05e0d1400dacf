"""The study file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.schema import BudgetOptions, SandboxOptions
from ci_eval.config.section import Key, Options, Section, suggest
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models import read_model
from ci_eval.models.base import ModelSpec
from ci_eval.testgen.embedding import EmbeddingOptions
from ci_eval.testgen.marks import Mark, read_marks
from ci_eval.testgen.options import GeneratorName, Names, ScopeName, StrategyName, TargetOptions, Weights
from ci_eval.testgen.strategies import STRATEGIES

DESIGN_VERSION = 1
MAX_RUNS = 200_000
# Not the optimizer's default, which a study may change: the file would then mean another experiment.
_STUDIED = "bandit"


def _adds_up(gains: tuple[float, float, float]) -> tuple[float, float, float]:
    if abs(sum(gains) - 1) > 1e-6:
        raise ValueError(f"α, β and γ add up to {sum(gains):g}; make them add up to 1")
    return gains


Share = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=0, le=10)]
# Without a model, these two would only repeat `b2`.
_USUAL_STRATEGIES = tuple(name for name in STRATEGIES if name not in ("frugal", "b3"))


class BudgetLevel(Options):
    """What one run may use. It ends with the first limit that it reaches."""

    name: str | None = Field(None, min_length=1)
    cpu_seconds: float | None = Field(None, gt=0)
    usd: float | None = Field(None, gt=0)
    iterations: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _ends(self) -> BudgetLevel:
        if self.cpu_seconds is None and self.iterations is None:
            raise ValueError("a search that spends no money would never end; add `cpu_seconds` or `iterations`")
        return self

    @property
    def label(self) -> str:
        limits = (("{:g} s", self.cpu_seconds), ("${:g}", self.usd), ("{} iterations", self.iterations))
        return self.name or ", ".join(form.format(limit) for form, limit in limits if limit)

    def is_within(self, other: BudgetLevel) -> bool:
        pairs = ((self.cpu_seconds, other.cpu_seconds), (self.usd, other.usd), (self.iterations, other.iterations))
        return all(larger is None or (own is not None and own <= larger) for own, larger in pairs)


class StudiedRepository(TargetOptions):
    model: str | None = None
    """An entry of `models`. Without one, `b0` and `b1` are skipped here, and the others do not prompt."""
    size: str = "small"
    """Repositories of one size share a frontier."""
    scope: ScopeName = "module"
    """With `package`, its Python modules share one run and one pool."""


class PilotOptions(Options):
    """Tries other weights of the reward on one repository, which the main phase leaves out."""

    repository: str
    strategy: StrategyName = _STUDIED
    seeds: int = Field(5, ge=1, le=1000)
    gains: tuple[Annotated[tuple[Share, Share, Share], AfterValidator(_adds_up)], ...] = (
        (0.9, 0.05, 0.05),
        (0.05, 0.9, 0.05),
        (0.3, 0.3, 0.4),
    )
    """Candidates for α, β and γ."""
    penalties: tuple[tuple[Penalty, Penalty], ...] = ((0, 0), (0.1, 0.05), (0.01, 0.5))
    """Candidates for λ and μ."""


class AblationOptions(Options):
    repositories: Names = Field(min_length=1)
    strategy: StrategyName = _STUDIED
    budget: str | None = None
    """A budget's name; the last by default."""


class TransferOptions(Options):
    learn_on: Names = Field(min_length=1)
    """One run on each, in order, each going on from what the last one learned."""
    apply_to: Names = Field(min_length=1)
    strategies: tuple[StrategyName, ...] = (_STUDIED,)
    budget: str | None = None


class StudyOptions(Options):
    version: Literal[1] = 1
    cap: BudgetOptions = BudgetOptions()
    sandbox: SandboxOptions = SandboxOptions()
    models: dict[str, dict[str, Any]] = {}
    prompts: Names = ()
    embedding: EmbeddingOptions = EmbeddingOptions()
    bugs: str | None = None
    repositories: tuple[StudiedRepository, ...] = Field(min_length=1)
    strategies: tuple[StrategyName, ...] = Field(_USUAL_STRATEGIES, min_length=1)
    budgets: tuple[BudgetLevel, ...] = Field(min_length=1)
    seeds: int = Field(5, ge=1, le=1000)
    share_runs: bool = False
    """Run only the last budget, and read the others from the beginning of its curve."""
    reward: Weights = Weights()
    generators: tuple[GeneratorName, ...] | None = Field(None, min_length=1)
    patience: int = Field(0, ge=0)
    reruns: int = Field(3, ge=0, le=100)
    pilot: PilotOptions | None = None
    ablations: AblationOptions | None = None
    transfer: tuple[TransferOptions, ...] = ()

    @property
    def main_repositories(self) -> list[str]:
        return [each.label for each in self.repositories if not self.pilot or each.label != self.pilot.repository]

    def budget(self, label: str | None) -> BudgetLevel:
        return next((each for each in self.budgets if each.label == label), self.budgets[-1])


@dataclass(frozen=True)
class Design:
    options: StudyOptions
    models: Mapping[str, ModelSpec]
    prompts: Mapping[str, PromptTemplate]  # empty for the built-in ones
    marks: Mapping[str, Mark]
    tree: Tree


def load_design(tree: Tree, name: str) -> Design:
    root = Section.from_yaml(tree.read(name), tree.locate(name))
    root.check_version(DESIGN_VERSION)
    options = root.parse(StudyOptions)
    models = {each: read_model(each, root.at("models", each), tree) for each in options.models}
    for keys, problem in _problems(options, models):
        raise root.at(*keys).error(problem)
    key = "embedding"
    try:
        options.embedding.spec(models)
        key = "prompts"
        prompts = {_stem(path): PromptTemplate.load(tree, path) for path in options.prompts}
        key = "bugs"
        marks = read_marks(tree.read(options.bugs), tree.locate(options.bugs)) if options.bugs else {}
    except ConfigError as error:
        raise root.at(key).error(str(error)) from error
    return Design(options, models, prompts, marks, tree)


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _problems(options: StudyOptions, models: Mapping[str, ModelSpec]) -> Iterator[tuple[tuple[Key, ...], str]]:
    repositories, budgets = [each.label for each in options.repositories], [each.label for each in options.budgets]
    main, strategies = options.main_repositories, options.strategies
    listed = {"repositories": repositories, "budgets": budgets, "strategies": strategies}
    for key, names in (listed | {"prompts": [_stem(path) for path in options.prompts]}).items():
        for place, each in enumerate(names):
            if each in names[:place]:
                yield (key, place), f"`{each}` is here twice; remove one, or name it differently"
    if (count := len(repositories) * len(strategies) * len(budgets) * options.seeds) > MAX_RUNS:
        yield ("seeds",), f"makes {count:,} runs, and a study holds at most {MAX_RUNS:,}; split it"
    for place, budget in enumerate(options.budgets[1:] if options.share_runs else ()):
        if not options.budgets[place].is_within(budget):
            yield ("budgets", place + 1), "is smaller than the one before; with `share_runs`, list them smallest first"

    def among(known: Iterable[str], keys: tuple[Key, ...], *names: str | None) -> list[tuple[tuple[Key, ...], str]]:
        unknown = [each for each in names if each is not None and each not in known]
        return [(keys, f"`{each}` cannot be used here; {suggest(each, known)}") for each in unknown]

    writers = [name for name, spec in models.items() if spec.style != "gap"]
    for place, repository in enumerate(options.repositories):
        yield from among(writers, ("repositories", place, "model"), repository.model)
    if options.pilot:
        yield from among(repositories, ("pilot", "repository"), options.pilot.repository)
        if not main:
            yield ("pilot", "repository"), "is the only repository, and the main phase leaves it out; add another"
    # Ablations and transfer are compared with the main phase, so it must have their like.
    if ablations := options.ablations:
        yield from among(main, ("ablations", "repositories"), *ablations.repositories)
        yield from among(strategies, ("ablations", "strategy"), ablations.strategy)
        yield from among(budgets, ("ablations", "budget"), ablations.budget)
    for place, transfer in enumerate(options.transfer):
        yield from among(repositories, ("transfer", place, "learn_on"), *transfer.learn_on)
        yield from among(main, ("transfer", place, "apply_to"), *transfer.apply_to)
        yield from among(strategies, ("transfer", place, "strategies"), *transfer.strategies)
        yield from among(budgets, ("transfer", place, "budget"), transfer.budget)
