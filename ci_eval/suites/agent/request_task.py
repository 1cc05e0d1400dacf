"""A task with no tests: a request and perhaps some files. Its `checks` alone judge it."""

from __future__ import annotations

from ci_eval.sandbox.base import Recipe
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.image_task import image_recipe
from ci_eval.suites.agent.task import Assignment, Grade, diff_of
from ci_eval.suites.agent.workspace import WORKERS, Edits


class RequestTask:
    group = ""
    answers = ()

    def __init__(self, folder: TaskFolder) -> None:
        self.id, self.fingerprint, self.labels = folder.path, folder.fingerprint, folder.labels
        self._files = {file.path: file for file in folder.below("environment")}
        # Its files are laid over a recipe that all such tasks share, so that none has a set-up of its own.
        recipe = Recipe(name="the tasks with no tests", env=folder.settings.environment.variables, workers=WORKERS)
        if folder.has_image:
            recipe, self._files = image_recipe(folder), {}
        self.assignment = Assignment(
            instruction=folder.instruction, recipe=recipe, edits=self._files, seconds=folder.settings.agent.timeout_sec
        )

    def flaw(self) -> str | None:
        return None

    def solution(self) -> Edits:
        return {}

    def grade(self, edits: Edits, rerun: str = "") -> Grade:
        return Grade(score=1, diff=diff_of(self._files, edits))

    def grade_solution(self) -> Grade:
        return self.grade({})
