"""`kind: holes`: the model fills holes in real projects, and their own tests judge it."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ci_eval.cache import digest
from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models.base import ModelSpec
from ci_eval.results import PartKind
from ci_eval.suites.base import Evaluator
from ci_eval.suites.holes.options import ConfiguredRepository, HoledRepositoryOptions, HolesOptions
from ci_eval.suites.holes.testbed import TestbedFile, read_testbed, with_request_settings
from ci_eval.suites.prompt_files import load_prompt
from ci_eval.suites.subjects import PromptedSubject, choose_model, make_grid

OPTIONS = HolesOptions
_VARIABLES = ("prefix", "suffix", "path", "language", "kind", "related")
DEFAULT_PROMPTS = {"chat": "hole-chat.j2", "completion": "hole-completion.j2"}


@dataclass(frozen=True)
class HolesSuite:
    options: HolesOptions
    subjects: Sequence[PromptedSubject]
    entries: Sequence[ConfiguredRepository]
    tree: Tree
    other_models: Sequence[ModelSpec] = ()

    @cached_property
    def yardstick(self) -> str:
        repositories = [
            (entry.options.model_dump(mode="json", exclude={"holes_file"}), [h.as_entry() for h in entry.listed or ()])
            for entry in self.entries
        ]
        return digest(repositories, self.options.measures())

    @property
    def case_names(self) -> list[str]:
        listed = [digest(hole.as_entry()) for entry in self.entries for hole in entry.listed or ()]
        return [*(entry.options.label for entry in self.entries), *listed]

    def open(self, context: RunContext) -> Evaluator:
        from ci_eval.suites.holes.evaluator import HolesEvaluator

        return HolesEvaluator(self.options, self.entries, self.tree, context)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> HolesSuite:
    options = section.parse(OPTIONS)
    entries = [ConfiguredRepository.load(*each, tree) for each in list_repositories(options, section, tree)]
    system = (
        {"system": load_prompt(section.at("system"), tree, options.system_format, _VARIABLES)} if options.system else {}
    )

    def subject(name: Section, path: Section) -> PromptedSubject:
        model = choose_model(name, models, for_holes=True)
        if options.testbed and any(part.kind is PartKind.SERVER for part in model.parts):
            model = with_request_settings(model, _testbed(options.testbed, tree), tree)
        prompts = {}
        if path.value is not None:
            prompts["prompt"] = load_prompt(path, tree, options.prompt_format, _VARIABLES)
        elif model.style in DEFAULT_PROMPTS:
            prompts["prompt"] = PromptTemplate.built_in(DEFAULT_PROMPTS[model.style])
        return PromptedSubject(model=model, prompts=prompts | system, settings=options.settings())

    return HolesSuite(options, make_grid(section, subject), entries, tree)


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
    testbed = read_testbed(tree, path, posixpath.join(folder, "holes"), posixpath.join(folder, "repositories"))
    if testbed.ignored:
        raise testbed.ignored[0]
    return testbed
