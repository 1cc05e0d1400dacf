"""The host's side of the worker that judges changed files with pytest."""

from __future__ import annotations

import base64
import posixpath
import re
from typing import Any

from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import Channel, Job, WorkerLost
from ci_eval.toolchains.base import CRASH, IntactRun, Judgement, Project, ProjectOptions, judge_broken, judge_tests
from ci_eval.toolchains.pytest.dependencies import PYTEST_CONFIGS
from ci_eval.toolchains.pytest.recipe import python_of

_START_SECONDS = 600


class PytestSession:
    def __init__(self, job: Job, project: Project, reference: IntactRun) -> None:
        self._job = job
        self._project = project
        self._reference = reference
        self._worker: Channel | None = None

    def judge(self, path: str, contents: bytes, *, exhaustive: bool = False, fail_fast: bool = False) -> Judgement:
        worker = self._worker or self._start()
        encoded = base64.b64encode(contents).decode()
        try:
            worker.send({"path": path, "contents": encoded, "exhaustive": exhaustive, "fail_fast": fail_fast})
            # The worker keeps the real limits; this is for a worker that the code has stopped.
            found = worker.receive(600 + 100 * self._reference.seconds)
        except WorkerLost as lost:
            self.close()
            if lost.raised:
                raise SandboxError(f"the worker that runs pytest failed: {lost.log[-2000:]}") from None
            reason = f"the code brought down the process that ran its tests ({lost.ending})"
            return judge_broken(reason, fail_fast=fail_fast, route=CRASH)
        if "fault" in found:
            raise SandboxError(f"the job's files could not be put back: {found['fault']}")
        return _judgement(self._reference, found, fail_fast)

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def _start(self) -> Channel:
        data = self._reference.data
        opening = {"passing": self._reference.passing, "data": data}
        try:
            self._worker = start_worker(self._job, self._project, data["import_path"], opening)
            self._worker.receive(_START_SECONDS)
        except WorkerLost as lost:
            self.close()
            raise SandboxError(f"the worker that runs pytest did not start: {lost}") from None
        return self._worker


def start_worker(job: Job, project: Project, import_path: list[str], opening: dict[str, Any]) -> Channel:
    options = project.options
    # The order of a set must not differ between two routes.
    env = {"PYTHONHASHSEED": options.variables.get("PYTHONHASHSEED", "0"), "PYTHONDONTWRITEBYTECODE": "1"}
    if import_path:
        folders = [posixpath.normpath(f"{job.root}/{folder}") for folder in import_path]
        env["PYTHONPATH"] = ":".join(filter(None, [*folders, options.variables.get("PYTHONPATH")]))
    worker = job.spawn("toolchains.pytest.server", python=python_of(options), env=env)
    worker.send(
        {
            "arguments": _arguments(project),
            "build": options.build,
            "has_own_build": has_own_build(options),
            "paths": [path for path in project.contents if path.endswith(".py")],
            **opening,
        }
    )
    return worker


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


def _judgement(reference: IntactRun, found: dict[str, Any], fail_fast: bool) -> Judgement:
    fields = {"route": found["route"], "test_seconds": found.get("seconds", 0.0), "log": found.get("log", "")}
    if "broken" in found:
        return judge_broken(f"does not compile: {found['broken']}", fail_fast=fail_fast, **fields)
    if "unbuilt" in found:
        return judge_broken("the build fails", fail_fast=fail_fast, **fields | {"log": found["unbuilt"]})
    if "problem" in found:
        failed = (found["running"],) if found["running"] else ()
        return judge_broken(found["problem"], fail_fast=fail_fast, failed_tests=failed, **fields)
    return judge_tests(reference, found["failed"], fail_fast=fail_fast, detail=found.get("detail", ""), **fields)
