"""`kind: agent`: a coding agent works on tasks, and hidden tests judge what it leaves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ci_eval.cache import digest
from ci_eval.config.section import Section, suggest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.sources.git import GitSource
from ci_eval.sources.local import LocalSource
from ci_eval.suites.agent.harbor import TaskFolder, find_task_folders, read_task_folder
from ci_eval.suites.agent.instructions import made_by_setup, refusal_of_generated
from ci_eval.suites.agent.options import AgentSuiteOptions, TaskRepositoryOptions
from ci_eval.suites.agent.subject import AgentSubject, read_agent
from ci_eval.suites.base import Evaluator
from ci_eval.suites.subjects import each_listed

OPTIONS = AgentSuiteOptions


@dataclass(frozen=True)
class AgentSuite:
    options: AgentSuiteOptions
    subjects: Sequence[AgentSubject]
    folders: Sequence[TaskFolder]
    repositories: Sequence[tuple[TaskRepositoryOptions, Section]]
    tree: Tree
    other_models: Sequence[ModelSpec] = ()

    @cached_property
    def yardstick(self) -> str:
        return digest([(folder.path, folder.fingerprint) for folder in self.folders], self.options.measures())

    @property
    def case_names(self) -> list[str]:
        return [*(folder.path for folder in self.folders), *(options.label for options, _ in self.repositories)]

    def open(self, context: RunContext) -> Evaluator:
        from ci_eval.suites.agent.evaluator import AgentEvaluator

        return AgentEvaluator(self.options, self.folders, self.repositories, self.subjects, self.tree, context)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> AgentSuite:
    options = section.parse(OPTIONS)
    agents, places, subjects = section.top.at("agents"), each_listed(section.at("agent")), []
    for place in places:
        if (name := place.value) not in (known := agents.value or {}):
            raise place.error(f"`{name}` is not among `agents`; {suggest(str(name), known)}")
        subject = read_agent(name, agents.at(name), tree, models)
        cell = (name, ", ".join(agents.at(name, "instructions").value or ["no instructions"]))
        subjects.append(replace(subject, settings=options.settings(), cell=cell if len(places) > 1 else None))
    paths = list_task_folders(options, section, tree)
    try:
        folders = [read_task_folder(path, tree, options.checks) for path in paths]
    except ConfigError as error:
        raise section.at("tasks").error(str(error)) from error
    repositories = list_task_repositories(options, section)
    listed = tuple(each for subject in subjects for each in subject.instructions if each.is_listed)
    watched = tuple(tree.from_root(name) for glob in options.watch for name in tree.watched_by(glob))
    subjects = [replace(subject, listed_in_grid=listed, watched=watched) for subject in subjects]
    for repository, place in repositories:
        source = repository.source
        is_this_one = isinstance(source, GitSource) and not source.names({})
        if isinstance(source, LocalSource) or is_this_one:
            try:
                folder = tree.locate(source.path if isinstance(source, LocalSource) else ".")
                if generated := made_by_setup(repository.setup or (), Tree(tree.store, folder)):
                    raise ConfigError(refusal_of_generated(generated))
                subjects = [subject.with_project(repository.label, folder) for subject in subjects]
            except ConfigError as error:
                raise place.error(str(error)) from error
    return AgentSuite(options, subjects, folders, repositories, tree)


def list_task_folders(options: AgentSuiteOptions, section: Section, tree: Tree) -> list[str]:
    patterns = [options.tasks] if isinstance(options.tasks, str) and options.tasks else options.tasks
    try:
        return sorted({path for pattern in patterns for path in find_task_folders(pattern, tree)})
    except ConfigError as error:
        raise section.at("tasks").error(str(error)) from error


def list_task_repositories(options: AgentSuiteOptions, section: Section) -> list[tuple[TaskRepositoryOptions, Section]]:
    listed = [(each, section.at("repositories", index)) for index, each in enumerate(options.repositories)]
    for index, (each, place) in enumerate(listed):
        if any(other.label == each.label for other, _ in listed[:index]):
            raise place.error(f"another repository is also called `{each.label}`; give one of them a `name`")
    return listed
