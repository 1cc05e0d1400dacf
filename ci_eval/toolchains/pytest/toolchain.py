"""The pytest toolchain: what the host does, and what it can decide with no job."""

from __future__ import annotations

import sys
from contextlib import closing
from typing import Any

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Job, Recipe, WorkerLost
from ci_eval.toolchains.base import IntactRun, Judgement, Language, Project, Session, judge_broken, judge_tests
from ci_eval.toolchains.pytest.dependencies import PYTEST_CONFIGS
from ci_eval.toolchains.pytest.recipe import import_roots, python_recipe
from ci_eval.toolchains.pytest.session import PytestSession, has_own_build, start_worker
from ci_eval.worker.toolchains.pytest.change import ChangeKind, compare
from ci_eval.worker.toolchains.pytest.selection import TestMap

_SURVEY_SECONDS = 3600


class Pytest:
    language: Language = "python"
    suffixes: tuple[str, ...] = (".py",)

    def detect(self, project: Project) -> bool:
        files = project.contents
        names = (path.rpartition("/")[2] for path in files if path.endswith(".py"))
        is_tested = any(name.startswith("test") or name.endswith("_test.py") for name in names)
        return is_tested or any(name in files for name in ("setup.py", *PYTEST_CONFIGS))

    def recipe(self, project: Project) -> Recipe:
        return python_recipe(project)

    def reference(self, job: Job, project: Project) -> IntactRun:
        # If the tests import an installed copy, or cannot import the project at all, its folders go first on the path.
        first_error = None
        for import_path in ([], import_roots(project)):
            try:
                return self._survey(job, project, import_path)
            except _WrongImports as error:
                first_error = first_error or error
        raise SetupError(str(first_error), first_error.log if first_error else "")

    def decide(
        self, project: Project, reference: IntactRun, path: str, contents: bytes, *, fail_fast: bool = False
    ) -> Judgement | None:
        original = project.contents.get(path)
        if contents == original:
            return judge_tests(reference, [], fail_fast=fail_fast, route="same text")
        if original is None or not path.endswith(".py"):
            return None
        change = compare(original, contents, path)
        # A newer Python accepts what this one does not, and an older one the reverse.
        theirs, ours = tuple(reference.data["python"]), sys.version_info[:2]
        if change.kind is ChangeKind.BROKEN and theirs <= ours:
            return judge_broken(f"does not compile: {change.error}", fail_fast=fail_fast, route="syntax")
        if change.kind not in (ChangeKind.SAME, ChangeKind.BODY) or theirs < ours:
            return None
        if reference.data["map"] is None or has_own_build(project.options):
            return None
        test_map = TestMap(reference.data["map"])
        if not test_map.covers(path) or test_map.needs_import(path, change) or test_map.reaching(path, change):
            return None
        route = "same tree" if change.kind is ChangeKind.SAME else "not reached"
        return judge_tests(reference, [], fail_fast=fail_fast, route=route)

    def open(self, job: Job, project: Project, reference: IntactRun) -> Session:
        return PytestSession(job, project, reference)

    def _survey(self, job: Job, project: Project, import_path: list[str]) -> IntactRun:
        try:
            with closing(start_worker(job, project, import_path, {})) as worker:
                found = worker.receive(_SURVEY_SECONDS)
        except WorkerLost as lost:
            advice = "check `runner_command`, and that its Python is 3.10 or later and has pytest"
            raise SetupError(
                f"the tests of {project.name} could not be run ({lost.ending}); {advice}", lost.log
            ) from None
        if "problem" in found:
            kind = _WrongImports if "ModuleNotFoundError" in found["log"] else SetupError
            advice = "see the log, and give `setup_commands` or `runner_extra_args` under which its tests pass"
            raise kind(f"{project.name} cannot be tested intact: {found['problem']}; {advice}", found["log"])
        _check_imports(project, found)
        notes = []
        if found["uncollected"]:
            notes.append(f"pytest cannot collect {', '.join(found['uncollected'][:3])} even in the intact project.")
        if found["unmapped"]:
            notes.append(f"The whole suite runs for each answer, which is slow, because {found['unmapped']}.")
        return IntactRun(
            passing=found["passing"],
            failing=found["failing"],
            flaky=found["flaky"],
            seconds=found["seconds"],
            notes=tuple(notes),
            data={**found["data"], "import_path": import_path},
        )


class _WrongImports(SetupError):
    """Another path for imports may mend this."""


def _check_imports(project: Project, found: dict[str, Any]) -> None:
    """Every hole would pass if the tests used another copy of the source."""
    prefix = project.src_path.strip("/").removeprefix(".")
    loaded = [path for path in found["loaded"] if path.startswith(prefix)]
    for path, copy in found["copies"].items():
        if path.startswith(prefix) and path not in loaded:
            raise _WrongImports(
                f"the tests of {project.name} import {copy} in place of {path}, so they would not see a hole; "
                "install the project with `pip install -e .`"
            )
    test_map = found["data"]["map"]
    if not loaded and test_map and test_map["anywhere"] == "0":
        raise _WrongImports(
            f"the tests of {project.name} import nothing from {project.src_path or 'it'}, so they would not see a "
            "hole; check `src_path`, and install the project with `pip install -e .`"
        )
    if not found["passing"]:
        raise SetupError(f"no test of {project.name} passes in every run; mend or deselect its flaky tests")


TOOLCHAIN = Pytest()
