"""`kind: holes`: the model fills holes in real projects, and their own tests judge it."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ci_eval.cache import digest
from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section, suggest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.suites.base import Evaluator, Subject
from ci_eval.suites.holes.options import ConfiguredRepository, HoledRepositoryOptions, HolesOptions
from ci_eval.suites.holes.testbed import TestbedFile, read_testbed, with_request_settings

OPTIONS = HolesOptions
DEFAULT_PROMPTS = {"chat": "hole-chat.j2", "completion": "hole-completion.j2"}


@dataclass(frozen=True)
class HolesSuite:
    options: HolesOptions
    subjects: Sequence[Subject]
    entries: Sequence[ConfiguredRepository]
    tree: Tree
    other_models: Sequence[ModelSpec] = ()

    @cached_property
    def yardstick(self) -> str:
        repositories = [
            (entry.options.model_dump(mode="json", exclude={"holes_file"}), [h.as_entry() for h in entry.listed or ()])
            for entry in self.entries
        ]
        rules = self.options.model_dump(include={"seed", "samples", "fail_fast", "recheck", "score_all"})
        return digest(repositories, rules)

    def open(self, context: RunContext) -> Evaluator:
        from ci_eval.suites.holes.evaluator import HolesEvaluator

        return HolesEvaluator(self.options, self.entries, self.tree, context)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> HolesSuite:
    options = section.parse(OPTIONS)
    entries = [ConfiguredRepository.load(*each, tree) for each in list_repositories(options, section, tree)]
    system = {"system": _template(section.at("system"), tree)} if options.system else {}
    settings = {} if options.related is None else {"related": options.related}
    cells = list(itertools.product(_each(section.at("model")), _each(section.at("prompt"))))
    subjects = []
    for model_name, prompt_path in cells:
        model = _model(model_name, models)
        if options.testbed and model.server:
            model = with_request_settings(model, _testbed(options.testbed, tree), tree)
        prompts = {}
        if prompt_path.value is not None:
            prompts["prompt"] = _template(prompt_path, tree)
        elif model.style in DEFAULT_PROMPTS:
            prompts["prompt"] = PromptTemplate.built_in(DEFAULT_PROMPTS[model.style])
        cell = (model.name, str(prompt_path.value or "default")) if len(cells) > 1 else None
        subjects.append(Subject(model=model, prompts=prompts | system, settings=settings, cell=cell))
    return HolesSuite(options, subjects, entries, tree)


def list_repositories(
    options: HolesOptions, section: Section, tree: Tree
) -> list[tuple[HoledRepositoryOptions, Section]]:
    listed = [(each, section.at("repositories", index)) for index, each in enumerate(options.repositories)]
    if options.testbed:
        listed += _testbed(options.testbed, tree).repositories
    names = set()
    for each, place in listed:
        if each.label in names:
            raise place.error(f"another repository is also called `{each.label}`; give one of them a `name`")
        names.add(each.label)
    return listed


def _testbed(path: str, tree: Tree) -> TestbedFile:
    folder = posixpath.dirname(path)
    return read_testbed(tree, path, posixpath.join(folder, "holes"), posixpath.join(folder, "repositories"))


def _each(section: Section) -> list[Section]:
    if not isinstance(section.value, list):
        return [section]
    if len(set(section.value)) < len(section.value):
        raise section.error("lists the same thing twice; remove one")
    return [section.at(index) for index in range(len(section.value))]


def _model(section: Section, models: Mapping[str, ModelSpec]) -> ModelSpec:
    name = str(section.value)
    if name not in models:
        raise section.error(f"`{name}` is not under `models`; {suggest(name, models)}")
    return models[name]


def _template(section: Section, tree: Tree) -> PromptTemplate:
    try:
        tree.read(str(section.value))
    except ConfigError as error:
        raise section.error(str(error)) from error
    return PromptTemplate.load(tree, str(section.value))
