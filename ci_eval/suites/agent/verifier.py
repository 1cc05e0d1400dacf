"""The ways in which work reaches the tests of a task in Harbor's layout."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.images import ARTIFACTS
from ci_eval.suites.agent.scripts import Verification, run_collect_commands, run_tests
from ci_eval.suites.agent.snapshots import TOO_LARGE, Snapshots
from ci_eval.suites.agent.task import diff_of
from ci_eval.suites.agent.workspace import Grade, Work, WorkspaceClient, decode_edits


class Transfer(StrEnum):
    """What the tests get of the job in which the work was done. The less, the less an agent can rig."""

    EDITS = "edits"  # to the workspace's files, in a fresh job
    SNAPSHOT = "snapshot"  # of the workspace and of the places where the solution works, in a fresh job
    ARTIFACTS = "artifacts"  # those that the task lists, in the verifier's own job
    JOB = "job"  # all of it, with its running processes


@dataclass(frozen=True)
class Verifier:
    folder: TaskFolder
    context: RunContext
    agents: Recipe
    tests: Recipe

    @property
    def artifacts(self) -> list[str]:
        return [ARTIFACTS, *(each.source for each in self.folder.settings.artifacts)]

    def lease(self, recipe: Recipe) -> AbstractContextManager[WorkspaceClient]:
        return self.context.pool.lease(recipe, WorkspaceClient, reuse=False)

    def in_fresh_job(self, work: Work, roots: list[str], dropped: Collection[str], reward: str | None) -> Verification:
        """`roots` are those of the work's snapshot. The edits to `dropped` are undone."""
        is_separate, edits = self.folder.settings.verifier.is_separate, decode_edits(work.edits)
        with self.lease(self.agents if is_separate else self.tests) as files:
            counted = {} if work.snapshot else {path: file for path, file in edits.items() if path not in dropped}
            before = files.replace(counted, [*edits, *dropped])
            if work.snapshot:
                Snapshots(files.job).unpack(work.snapshot, roots)
                files.replace({path: before[path] for path in dropped})
            if is_separate:
                excluded = [pattern for each in self.folder.settings.artifacts for pattern in each.exclude]
                artifacts = Snapshots(files.job).pack(roots, excluded, is_whole=True)
            else:
                found = run_tests(files.job, self.folder, reward)
        if is_separate and artifacts is None:
            found = Verification(grade=Grade(score=0, reason=TOO_LARGE))
        elif is_separate and artifacts:
            with self.lease(self.tests) as files:
                Snapshots(files.job).unpack(artifacts, roots)
                found = run_tests(files.job, self.folder, reward)
        return found.model_copy(update={"grade": found.grade.model_copy(update={"diff": diff_of(before, edits)})})

    def connect(self, files: WorkspaceClient) -> None:
        """Before tests in the job where the work was done."""
        if self.tests.has_network and not self.agents.has_network:
            self.context.sandbox.connect(files.job)


@dataclass(frozen=True)
class SnapshotHandover:
    folder: TaskFolder
    roots: list[str]
    excluded: list[str]

    @property
    def identity(self) -> str:
        return digest(self.roots, self.excluded, [each.model_dump() for each in self.folder.settings.verifier.collect])

    def begin(self, files: WorkspaceClient) -> None:
        Snapshots(files.job).mark(self.roots)

    def end(self, files: WorkspaceClient, work: Work) -> Work:
        run_collect_commands(files.job, self.folder)
        snapshot = Snapshots(files.job).pack(self.roots, self.excluded)
        return work.model_copy(update={"snapshot": snapshot, "excess": "" if snapshot else TOO_LARGE})


@dataclass(frozen=True)
class JobHandover:
    identity: str
    grade: Callable[[WorkspaceClient, Work], Grade]

    def begin(self, files: WorkspaceClient) -> None:
        """The job itself is handed over."""

    def end(self, files: WorkspaceClient, work: Work) -> Work:
        return work.model_copy(update={"grade": self.grade(files, work), "excess": ""})
