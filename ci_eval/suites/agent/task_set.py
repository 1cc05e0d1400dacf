"""Opens tasks, from folders and from repositories, and finds those that cannot count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import SetupError
from ci_eval.parts import files_digest
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.image_task import ImageTask
from ci_eval.suites.agent.repository_task import JudgedProject
from ci_eval.suites.agent.request_task import RequestTask
from ci_eval.suites.agent.task import Task
from ci_eval.suites.agent.written import intact_project, origin_of, task_of
from ci_eval.threads import in_order


@dataclass(frozen=True)
class CheckedTask:
    task: Task
    flaw: str | None = None
    error: SetupError | None = None


def open_folders(folders: Sequence[TaskFolder], context: RunContext) -> tuple[list[CheckedTask], list[JudgedProject]]:
    """Also gives the projects that some of them were made from. Raises `SetupError` if such a one cannot be set up."""
    projects: dict[str, JudgedProject] = {}

    def open_one(folder: TaskFolder) -> Task:
        if folder.has_only_checks:
            return RequestTask(folder)
        if (origin := origin_of(folder)) is None:
            return ImageTask(folder, context)
        project = intact_project(folder, origin)
        key = digest(files_digest(project.files), origin.repository, origin.options, origin.src_path)
        if key not in projects:
            projects[key] = JudgedProject(project, context)
        return task_of(folder, origin, projects[key])

    tasks = list(map(open_one, folders))
    return list(in_order(_check, tasks, context.options.jobs, budget=context.budget)), list(projects.values())


def _check(task: Task) -> CheckedTask:
    try:
        return CheckedTask(task, task.flaw())
    except SetupError as error:
        return CheckedTask(task, error=error)
