"""The part of `ci-eval doctor` that sets up each `command` program, and each repository of holes or of tasks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from ci_eval.cli.check import Check
from ci_eval.cli.progress import show_progress
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import CiEvalError
from ci_eval.languages.layout import describe_folders
from ci_eval.models.providers.command import CommandSpec
from ci_eval.projects.judge import Judge
from ci_eval.report.numbers import plural
from ci_eval.results import Cap
from ci_eval.run.context import open_context
from ci_eval.run.plan.configs import SideConfig
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import RunRequest
from ci_eval.suites.agent.making import TaskMaker
from ci_eval.suites.agent.options import TaskRepositoryOptions
from ci_eval.suites.agent.suite import AgentSuite
from ci_eval.suites.holes.options import ConfiguredRepository
from ci_eval.suites.holes.repository import Repository
from ci_eval.suites.holes.suite import HolesSuite


def check_setups(side: SideConfig, request: RunRequest) -> Iterator[Check]:
    """What it finds goes into the cache, so the first run does not do it again."""
    models = (subject.model for suite in side.suites.values() for subject in suite.subjects)
    checks = {
        f"program of {each.name}": partial(_describe_program, each) for each in models if isinstance(each, CommandSpec)
    }.items()
    suites = (suite for suite in side.suites.values() if isinstance(suite, HolesSuite))
    repositories = {
        entry.options: (f"repository {entry.options.label}", partial(_describe_repository, entry, suite.tree))
        for suite in suites
        for entry in suite.entries
    }
    of_tasks = {
        options: (f"repository {options.label}", partial(_describe_task_repository, options, section, suite.tree))
        for suite in side.suites.values()
        if isinstance(suite, AgentSuite)
        for options, section in suite.repositories
    }
    for subject, describe in (*checks, *repositories.values(), *of_tasks.values()):
        try:
            with (
                show_progress() as progress,
                open_context(Cap(), trust_own(side.config.options.sandbox, request), request, progress) as context,
            ):
                found, *notes = describe(context)
        except CiEvalError as error:
            yield Check(subject=subject, state="problem", message=str(error))
        else:
            yield Check(subject=subject, state="ok", message=found)
            yield from (Check(subject=subject, state="note", message=note) for note in notes)


def _describe_program(spec: CommandSpec, context: RunContext) -> list[str]:
    context.pool.prepare(spec.job_recipe)
    return [f"is set up, and is given {plural(len(spec.files), 'file')}; an edit to any other starts no run"]


def _describe_repository(entry: ConfiguredRepository, tree: Tree, context: RunContext) -> list[str]:
    repository = Repository(entry, tree, context)
    judge = Judge(repository.project, repository.toolchain, context)
    repository.follow_tests(judge.intact)
    source = f"source in {describe_folders(repository.folders)} ({len(repository.code())} files)"
    return _describe_tests(f"{repository.toolchain.runner}; {source}", judge, repository.name, repository.notes)


def _describe_task_repository(
    options: TaskRepositoryOptions, section: Section, tree: Tree, context: RunContext
) -> list[str]:
    maker = TaskMaker(options, section, tree, context)
    return _describe_tests(maker.source.toolchain.runner, maker.source.judge, options.label, maker.notes)


def _describe_tests(start: str, judge: Judge, name: str, own_notes: Sequence[str]) -> list[str]:
    intact = judge.intact
    found = (
        f"{start}; {len(intact.passing)} tests pass in {intact.seconds:.1f} s; "
        f"left out: {len(intact.failing)} failing, {len(intact.flaky)} flaky, "
        f"{len(intact.unloaded)} files that do not load; shortcuts {'apply' if intact.has_shortcuts else 'are off'}"
    )
    notes = (*intact.warnings, *own_notes, *judge.describe(most_reasons=None))
    return [found, *(note.removeprefix(f"{name}: ") for note in notes)]
