"""`kind: optimizer`: how good are the tests that a model, its prompts and a strategy write?"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from ci_eval.cache import digest
from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.parts import fingerprint
from ci_eval.suites.base import Evaluator
from ci_eval.suites.optimizer.options import OptimizerOptions
from ci_eval.suites.optimizer.subject import OptimizerSubject
from ci_eval.suites.subjects import choose_model
from ci_eval.testgen.marks import Mark, read_marks
from ci_eval.testgen.prompting import built_in_templates
from ci_eval.testgen.strategies import NEEDS_MODEL, PLAIN_SEARCH, SEARCH_THEN_MODEL
from ci_eval.testgen.strategies.saved import read_policy

OPTIONS = OptimizerOptions


@dataclass(frozen=True)
class OptimizerSuite:
    options: OptimizerOptions
    subjects: tuple[OptimizerSubject, ...]
    tree: Tree
    models: Mapping[str, ModelSpec]
    marks: Mapping[str, Mark]

    @property
    def other_models(self) -> tuple[ModelSpec, ...]:
        embedder = self.options.embedding.spec(self.models)
        return (embedder,) if embedder else ()

    @property
    def yardstick(self) -> str:
        embedders = [fingerprint(each.parts) for each in self.other_models]
        return digest(self.options.measures(), dict(self.marks), embedders)

    @property
    def case_names(self) -> list[str]:
        return [self.options.repository.label]

    def open(self, context: RunContext) -> Evaluator:
        from ci_eval.suites.optimizer.evaluator import OptimizerEvaluator

        return OptimizerEvaluator(self.options, self.tree, self.models, self.marks, context)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> OptimizerSuite:
    options = _with_defaults(section.parse(OPTIONS), tree)
    spec = _model(section, options, models)
    settings = options.settings()
    key = "embedding"
    try:
        options.embedding.spec(models)
        key = "policy"
        if options.policy:
            settings["policy"] = read_policy(tree.read(options.policy), tree.locate(options.policy), options.strategy)
        key = "bugs"
        marks = read_marks(tree.read(options.bugs), tree.locate(options.bugs)) if options.bugs else {}
        key = "prompts"
        prompts = _templates(options, tree, spec)
    except ConfigError as error:
        raise section.at(key).error(str(error)) from error
    subject = OptimizerSubject(
        model=spec, prompts=prompts, settings=settings, scores_only_models_tests=options.scored_tests == "model"
    )
    return OptimizerSuite(options, (subject,), tree, models, marks)


def _with_defaults(options: OptimizerOptions, tree: Tree) -> OptimizerOptions:
    """Those that depend on other keys."""
    given, scope = options.model_fields_set, options.scope
    if "scope" not in given and (options.seeds or options.iterations or options.minutes):
        scope = "module"  # they were chosen for runs of that size
    defaults: dict[str, object] = {"reruns": 1} if scope == "function" else {"seeds": 1}
    # On packages no learner beats plain search, but that asks no model, reads no policy and never stops early.
    if scope == "package" and not (options.model or options.policy or options.patience):
        defaults["strategy"] = PLAIN_SEARCH
    # The search would close the gaps first, and leave the model little to be measured by.
    if options.model and options.strategy != PLAIN_SEARCH:
        defaults["generators"] = ("model",)
    if options.model and _searches(options) and _fits_policy(options, tree, SEARCH_THEN_MODEL):
        defaults["strategy"] = SEARCH_THEN_MODEL
    unset = {key: value for key, value in defaults.items() if key not in given or getattr(options, key) is None}
    return options.model_copy(update=unset | {"scope": scope})


def _searches(options: OptimizerOptions) -> bool:
    """Beside a model."""
    return bool({*(options.generators or ())} - {"model", "repair"})


def _fits_policy(options: OptimizerOptions, tree: Tree, strategy: str) -> bool:
    try:
        return not options.policy or read_policy(tree.read(options.policy), options.policy, strategy) is not None
    except ConfigError:
        return False


def _model(section: Section, options: OptimizerOptions, models: Mapping[str, ModelSpec]) -> ModelSpec | None:
    if options.strategy in NEEDS_MODEL and "model" not in (options.generators or ["model"]):
        raise section.at("generators").error(f"`{options.strategy}` only prompts; add `model` to the list")
    if options.generators and {*options.generators} <= {"mutate", "cross"}:
        raise section.at("generators").error("`mutate` and `cross` need tests to start from; add another generator")
    if "repair" in (options.generators or ()) and "model" not in (options.generators or ()):
        raise section.at("generators").error("`repair` fixes the model's tests; add `model` to the list")
    if options.model is None:
        needs = {
            "strategy": options.strategy in NEEDS_MODEL,
            "generators": "model" in (options.generators or ()),
            "prompts": options.prompts,
        }
        if key := next((key for key, is_needed in needs.items() if is_needed), None):
            raise section.at(key).error("needs a model; name one under `model`")
        return None
    return choose_model(section.at("model"), models)


def _templates(options: OptimizerOptions, tree: Tree, spec: ModelSpec | None) -> dict[str, PromptTemplate]:
    if spec is None or not options.prompts:
        return built_in_templates(spec.style, searches=_searches(options)) if spec else {}
    names = [posixpath.splitext(posixpath.basename(path))[0] for path in options.prompts]
    if len(set(names)) < len(names):
        raise ConfigError("two prompts have the same file name, by which a strategy knows them; rename one")
    return {name: PromptTemplate.load(tree, path) for name, path in zip(names, options.prompts, strict=True)}
