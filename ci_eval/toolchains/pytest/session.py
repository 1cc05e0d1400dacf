"""The host's side of the worker that judges changed files with pytest."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Job, WorkerLost
from ci_eval.sandbox.worker_client import CodeFault, WorkerClient
from ci_eval.toolchains.base import IntactRun, Judgement, Project, ProjectOptions, judge_broken, judge_tests
from ci_eval.toolchains.pytest.arguments import pytest_arguments
from ci_eval.toolchains.pytest.recipe import import_roots, python_of
from ci_eval.toolchains.pytest.survey import Survey, WrongImports
from ci_eval.worker.core.changes import FileChanges, encode_changes

_SURVEY_SECONDS = 3600


@dataclass(frozen=True)
class _Tested:
    route: str
    broken: str = ""  # why no test can be said to pass
    failed: tuple[str, ...] = ()
    detail: str = ""
    log: str = ""
    seconds: float = 0.0
    stalled: bool = False
    confirmed: bool = False


class PytestSession:
    def __init__(self, job: Job, project: Project) -> None:
        self._job = job
        self._project = project
        self._worker: WorkerClient | None = None

    def run_intact(self, on_progress: Callable[[str], None]) -> IntactRun:
        try:
            return self._survey([], on_progress)
        except WrongImports as error:
            # If the tests import an installed copy, or cannot import the project, its folders go first on the path.
            try:
                return self._survey(import_roots(self._project), on_progress)
            except WrongImports:
                raise error from None

    def judge(
        self,
        intact: IntactRun,
        changes: FileChanges,
        *,
        exhaustive: bool = False,
        fail_fast: bool = False,
        seeks_failure: bool = False,
    ) -> Judgement:
        self._worker = self._worker or self._start(intact.data["import_path"], intact)
        request = {"changes": encode_changes(changes), "exhaustive": exhaustive, "fail_fast": fail_fast}
        tested = self._worker.call("judge", _Tested, 600 + 100 * intact.seconds, seeks_failure=seeks_failure, **request)
        facts = {"route": tested.route, "test_seconds": tested.seconds, "log": tested.log, "stalled": tested.stalled}
        facts["is_confirmed"] = tested.confirmed
        if tested.broken:
            return judge_broken(tested.broken, fail_fast=fail_fast, failed_tests=tested.failed, **facts)
        return judge_tests(intact, tested.failed, fail_fast=fail_fast, detail=tested.detail, **facts)

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def _survey(self, import_path: list[str], on_progress: Callable[[str], None]) -> IntactRun:
        try:
            with closing(self._start(import_path, None)) as worker:
                worker.on_progress = on_progress
                found = worker.call("survey", Survey, _SURVEY_SECONDS)
            return found.as_intact_run(self._project, import_path)
        except (WorkerLost, CodeFault) as error:
            advice = "check `runner_command`, and that its Python is 3.10 or later and has pytest"
            raise SetupError(f"the tests of {self._project.name} could not be run; {advice}", error.log) from error

    def _start(self, import_path: list[str], intact: IntactRun | None) -> WorkerClient:
        options = self._project.options
        # The order of a set must not differ between two routes.
        env = {"PYTHONHASHSEED": options.variables.get("PYTHONHASHSEED", "0"), "PYTHONDONTWRITEBYTECODE": "1"}
        if import_path:
            folders = [posixpath.normpath(f"{self._job.root}/{folder}") for folder in import_path]
            env["PYTHONPATH"] = ":".join(filter(None, [*folders, "${PYTHONPATH}"]))
        opening = {
            "arguments": pytest_arguments(self._project),
            "build": options.build,
            "has_own_build": has_own_build(options),
            "paths": [path for path in self._project.contents if path.endswith(".py")],
            "passing": intact.passing if intact else (),
            "data": intact.data if intact else {},
        }
        return WorkerClient(self._job, "toolchains.pytest.server", python=python_of(options), env=env, opening=opening)


def has_own_build(options: ProjectOptions) -> bool:
    """Whether the build does more than compile, so that only running it can tell what it makes of an answer."""
    return options.build not in (None, ("true",)) and options.build_args[:2] not in (
        ("-m", "compileall"),
        ("-m", "py_compile"),
    )
