"""A task with no tests: a request and perhaps some files. Its `checks` alone judge it."""

from __future__ import annotations

from ci_eval.config.schema import Network
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.images import agent_recipe
from ci_eval.suites.agent.task import Assignment, diff_of
from ci_eval.suites.agent.workspace import WORKERS, Grade, History, Work, decode_edits


class RequestTask:
    group = ""
    answers = ()

    def __init__(self, folder: TaskFolder, network: Network) -> None:
        self.id, self.fingerprint, self.labels = folder.path, folder.fingerprint, folder.labels
        self._flaw = folder.obstacle
        self._files = {file.path: file for file in folder.below("environment")}
        # Its files are laid over a recipe that all such tasks share, so that none has a set-up of its own.
        recipe = Recipe(name="the tasks with no tests", env=folder.settings.environment.variables, workers=WORKERS)
        if folder.has_image:
            recipe, self._files = agent_recipe(folder, network), {}
        self.assignment = Assignment(
            instruction=folder.instruction,
            recipe=recipe,
            edits=self._files,
            seconds=folder.settings.agent.timeout_sec,
            history=History.KEPT,
        )

    def flaw(self) -> str | None:
        return self._flaw

    def grade(self, work: Work, rerun: str = "") -> Grade:
        return Grade(score=1, diff=diff_of(self._files, decode_edits(work.edits)))

    def grade_solution(self) -> Grade:
        return self.grade(Work())
