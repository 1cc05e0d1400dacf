"""Opens tasks, from folders and from repositories, and finds those that cannot count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ci_eval.cache import digest
from ci_eval.config.schema import Network
from ci_eval.context import RunContext
from ci_eval.errors import SetupError
from ci_eval.parts import files_digest
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.image_task import ImageTask
from ci_eval.suites.agent.repository_task import JudgedProject
from ci_eval.suites.agent.request_task import RequestTask
from ci_eval.suites.agent.task import Task
from ci_eval.suites.agent.verifier import Transfer
from ci_eval.suites.agent.written import intact_project, origin_of, task_of
from ci_eval.threads import in_order


@dataclass(frozen=True)
class CheckedTask:
    task: Task
    flaw: str | None = None
    error: SetupError | None = None


def open_folders(
    folders: Sequence[TaskFolder], network: Network, context: RunContext
) -> tuple[list[CheckedTask], list[JudgedProject]]:
    """Also gives the projects that some of them were made from. Raises `SetupError` if such a one cannot be set up."""
    projects: dict[str, JudgedProject] = {}

    def open_one(folder: TaskFolder) -> Task:
        if folder.has_only_checks:
            return RequestTask(folder, context.trust.network(network))
        if (origin := origin_of(folder)) is None or folder.obstacle:
            return ImageTask(folder, network, context)
        project = intact_project(folder, origin)
        key = digest(files_digest(project.files), origin.repository, origin.options, origin.src_path)
        if key not in projects:
            projects[key] = JudgedProject(project, context)
        return task_of(folder, origin, projects[key])

    tasks = list(map(open_one, folders))
    return list(in_order(_check, tasks, context.options.jobs, budget=context.budget)), list(projects.values())


def without_unbuildable(checked: Sequence[CheckedTask]) -> list[CheckedTask]:
    """A published set often has some images that no longer build. When most do not, the cause is rather the machine."""
    tried = [each for each in checked if isinstance(each.task, ImageTask)]
    if 2 * sum(bool(each.error) for each in tried) > len(tried):
        return list(checked)
    again = (_check(each.task, is_retry=True) if each.error else each for each in checked)
    return [CheckedTask(each.task, str(each.error).splitlines()[0]) if each.error else each for each in again]


def judged_in_place(checked: Sequence[CheckedTask]) -> list[str]:
    """A note, if there are such tasks."""
    tasks = (each.task for each in checked if not (each.flaw or each.error))
    ids = [f"`{task.id}`" for task in tasks if isinstance(task, ImageTask) and task.transfer is Transfer.JOB]
    where = "run in the agent's own job, where it could rig them, as the solution fails in a fresh one"
    return [f"The tests of {', '.join(ids)} {where}."] if ids else []


def _check(task: Task, *, is_retry: bool = False) -> CheckedTask:
    try:
        if is_retry and isinstance(task, ImageTask):
            task.set_up()
        return CheckedTask(task, task.flaw())
    except SetupError as error:
        return CheckedTask(task, error=error)
