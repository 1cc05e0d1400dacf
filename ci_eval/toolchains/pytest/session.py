"""The host's side of the worker that judges changed files with pytest."""

from __future__ import annotations

import posixpath
import re
from contextlib import closing
from dataclasses import dataclass

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Job, WorkerLost
from ci_eval.sandbox.worker_client import CodeFault, WorkerClient
from ci_eval.toolchains.base import IntactRun, Judgement, Project, ProjectOptions, judge_broken, judge_tests
from ci_eval.toolchains.pytest.dependencies import PYTEST_CONFIGS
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


class PytestSession:
    def __init__(self, job: Job, project: Project) -> None:
        self._job = job
        self._project = project
        self._worker: WorkerClient | None = None

    def run_intact(self) -> IntactRun:
        try:
            return self._survey([])
        except WrongImports as error:
            # If the tests import an installed copy, or cannot import the project, its folders go first on the path.
            try:
                return self._survey(import_roots(self._project))
            except WrongImports:
                raise error from None

    def judge(
        self, intact: IntactRun, changes: FileChanges, *, exhaustive: bool = False, fail_fast: bool = False
    ) -> Judgement:
        self._worker = self._worker or self._start(intact.data["import_path"], intact)
        request = {"changes": encode_changes(changes), "exhaustive": exhaustive, "fail_fast": fail_fast}
        tested = self._worker.call("judge", _Tested, 600 + 100 * intact.seconds, **request)
        facts = {"route": tested.route, "test_seconds": tested.seconds, "log": tested.log, "stalled": tested.stalled}
        if tested.broken:
            return judge_broken(tested.broken, fail_fast=fail_fast, failed_tests=tested.failed, **facts)
        return judge_tests(intact, tested.failed, fail_fast=fail_fast, detail=tested.detail, **facts)

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def _survey(self, import_path: list[str]) -> IntactRun:
        try:
            with closing(self._start(import_path, None)) as worker:
                return worker.call("survey", Survey, _SURVEY_SECONDS).as_intact_run(self._project, import_path)
        except (WorkerLost, CodeFault) as error:
            advice = "check `runner_command`, and that its Python is 3.10 or later and has pytest"
            raise SetupError(f"the tests of {self._project.name} could not be run; {advice}", error.log) from error

    def _start(self, import_path: list[str], intact: IntactRun | None) -> WorkerClient:
        options = self._project.options
        # The order of a set must not differ between two routes.
        env = {"PYTHONHASHSEED": options.variables.get("PYTHONHASHSEED", "0"), "PYTHONDONTWRITEBYTECODE": "1"}
        if import_path:
            folders = [posixpath.normpath(f"{self._job.root}/{folder}") for folder in import_path]
            env["PYTHONPATH"] = ":".join(filter(None, [*folders, options.variables.get("PYTHONPATH")]))
        opening = {
            "arguments": _arguments(self._project),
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


def _arguments(project: Project) -> list[str]:
    """pytest is pointed at tests/, as testbed does, unless the user or the project says where to look."""
    files, extra = project.contents, project.options.runner_extra_args

    def exists(name: str) -> bool:
        name = posixpath.normpath(name.partition("::")[0])
        return name == "." or name in files or any(path.startswith(f"{name}/") for path in files)

    takes_value = ("-k", "-m", "-p", "-o", "-c", "-W", "--ignore", "--deselect", "--rootdir", "--ignore-glob")
    names_tests = any(
        exists(each) for before, each in zip(("", *extra), extra, strict=False) if before not in takes_value
    )
    has_paths = any(re.search(rb"^\s*testpaths\s*[=:]", files.get(name, b""), re.M) for name in PYTEST_CONFIGS)
    follows_project = has_paths and project.options.runner_command is None
    return [*(["tests"] if exists("tests") and not names_tests and not follows_project else []), *extra]
