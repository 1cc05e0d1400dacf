"""`kind: holes`: the model fills holes in real projects, and their own tests judge it."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ci_eval.cache import digest
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.suites.base import Bench, Services, Subject
from ci_eval.suites.holes.options import Entry, HolesOptions, RepositoryOptions
from ci_eval.suites.holes.testbed import read_testbed
from ci_eval.suites.prompts import PromptTemplate

OPTIONS = HolesOptions
DEFAULT_PROMPTS = {"chat": "hole-chat.j2", "completion": "hole-completion.j2"}


@dataclass(frozen=True)
class HolesSuite:
    options: HolesOptions
    subjects: Sequence[Subject]
    entries: Sequence[Entry]
    tree: Tree

    @cached_property
    def yardstick(self) -> str:
        repositories = [
            (entry.options.model_dump(mode="json", exclude={"holes_file"}), [h.as_entry() for h in entry.listed or ()])
            for entry in self.entries
        ]
        rules = self.options.model_dump(include={"seed", "samples", "fail_fast", "recheck", "score_all"})
        return digest(repositories, rules)

    def open(self, services: Services) -> Bench:
        from ci_eval.suites.holes.bench import HolesBench

        return HolesBench(self.options, self.entries, self.tree, services)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> HolesSuite:
    options = section.parse(OPTIONS)
    model = section.choose("model", models)
    prompts = {role: _template(section.at(role), tree) for role in ("prompt", "system") if getattr(options, role)}
    if "prompt" not in prompts and model.style in DEFAULT_PROMPTS:
        prompts["prompt"] = PromptTemplate.built_in(DEFAULT_PROMPTS[model.style])
    settings = {} if options.related is None else {"related": options.related}
    entries = [Entry.load(*each, tree) for each in list_repositories(options, section, tree)]
    return HolesSuite(options, [Subject(model=model, prompts=prompts, settings=settings)], entries, tree)


def list_repositories(options: HolesOptions, section: Section, tree: Tree) -> list[tuple[RepositoryOptions, Section]]:
    listed = [(each, section.at("repositories", index)) for index, each in enumerate(options.repositories)]
    if options.testbed:
        folder = posixpath.dirname(options.testbed)
        holes, sources = posixpath.join(folder, "holes"), posixpath.join(folder, "repositories")
        listed += read_testbed(tree, options.testbed, holes, sources).repositories
    names = set()
    for each, place in listed:
        if each.label in names:
            raise place.error(f"another repository is also called `{each.label}`; give one of them a `name`")
        names.add(each.label)
    return listed


def _template(section: Section, tree: Tree) -> PromptTemplate:
    try:
        tree.read(str(section.value))
    except ConfigError as error:
        raise section.error(str(error)) from error
    return PromptTemplate.load(tree, str(section.value))
