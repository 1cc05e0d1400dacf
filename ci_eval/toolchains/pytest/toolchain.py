"""The pytest toolchain: what the host does, and what it can decide with no job."""

from __future__ import annotations

import sys
from dataclasses import replace

from ci_eval.sandbox.base import Job, Recipe
from ci_eval.toolchains.base import (
    FileEdit,
    IntactRun,
    Judgement,
    Project,
    Session,
    judge_broken,
    judge_tests,
)
from ci_eval.toolchains.pytest.recipe import python_recipe
from ci_eval.toolchains.pytest.session import PytestSession, has_own_build
from ci_eval.worker.toolchains.pytest.change import ChangeKind, compare
from ci_eval.worker.toolchains.pytest.configs import PYTEST_CONFIGS
from ci_eval.worker.toolchains.pytest.tables import Reach


class Pytest:
    runner = "pytest"
    language = "python"

    def detect(self, project: Project) -> bool:
        files = project.contents
        names = (path.rpartition("/")[2] for path in files if path.endswith(".py"))
        is_tested = any(name.startswith("test") or name.endswith("_test.py") for name in names)
        return is_tested or any(name in files for name in ("setup.py", *PYTEST_CONFIGS))

    def recipe(self, project: Project) -> Recipe:
        return replace(python_recipe(project), workers=("toolchains.pytest", "services"))

    def decide(self, project: Project, intact: IntactRun, edit: FileEdit, *, fail_fast: bool) -> Judgement | None:
        if not (path := edit.path).endswith(".py"):
            return None
        change = compare(edit.before, edit.after, path)
        # A newer Python accepts what this one does not, and an older one the reverse.
        theirs, ours = tuple(intact.data["python"]), sys.version_info[:2]
        if change.kind is ChangeKind.BROKEN and theirs <= ours:
            return judge_broken(f"does not compile: {change.error}", fail_fast=fail_fast, route="syntax")
        if change.kind not in (ChangeKind.SAME, ChangeKind.BODY) or theirs < ours:
            return None
        if intact.data["map"] is None or has_own_build(project.options):
            return None
        reach = Reach.from_json(intact.data["map"]["reach"])
        if not reach.covers(path) or reach.needs_import(path, change) or reach.reaching(path, change):
            return None
        route = "same tree" if change.kind is ChangeKind.SAME else "not reached"
        return judge_tests(intact, [], fail_fast=fail_fast, route=route)

    def open(self, job: Job, project: Project) -> Session:
        return PytestSession(job, project)


TOOLCHAIN = Pytest()
