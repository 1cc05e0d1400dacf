"""The part of a `Toolchain` that is the same for every runner in worker/toolchains/external."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ci_eval.errors import SetupError
from ci_eval.languages import suffixes_of
from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import CodeFault
from ci_eval.toolchains.base import FileEdit, IntactRun, Judgement, Project, judge_broken, judge_tests
from ci_eval.toolchains.external.builder import Builder
from ci_eval.toolchains.external.intact import measure
from ci_eval.toolchains.external.syntax import is_same_code
from ci_eval.worker.core.changes import FileChanges


@dataclass(frozen=True)
class Shortcuts:
    for_worker: Mapping[str, Any] = field(default_factory=dict)
    # Tests that the change cannot reach, and that the worker is told not to run.
    unaffected: frozenset[str] = frozenset()


class ExternalToolchain(ABC):
    language: str

    @abstractmethod
    def settings(self, project: Project) -> dict[str, Any]:
        """For the worker. "module" names the one in worker/toolchains whose driver gets them."""

    @abstractmethod
    def shortcuts(self, project: Project, intact: IntactRun, edit: FileEdit, fail_fast: bool) -> Shortcuts: ...

    def shortcuts_to_verify(self, project: Project, learned: Any) -> Mapping[str, Any]:
        """Those that must give the intact project its usual results, or else none is ever taken."""
        return {}

    def sources(self, project: Project) -> Sequence[str]:
        top = f"{project.src_path}/" if project.src_path else ""
        return [
            path
            for path in project.contents
            if path.endswith(suffixes_of(self.language)) and f"{path}/".startswith(top)
        ]

    def decide(self, project: Project, intact: IntactRun, edit: FileEdit, *, fail_fast: bool) -> Judgement | None:
        if intact.data["ignores_layout"] and is_same_code(edit.path, edit.before, edit.after):
            return judge_tests(intact, (), fail_fast=fail_fast, route="same syntax")
        return None

    def open(self, job: Job, project: Project) -> ExternalSession:
        return ExternalSession(self, Builder(job, self.settings(project) | {"build": project.options.build}), project)


@dataclass(frozen=True)
class ExternalSession:
    toolchain: ExternalToolchain
    builder: Builder
    project: Project

    def run_intact(self) -> IntactRun:
        toolchain, project = self.toolchain, self.project
        try:
            return measure(
                self.builder, project, toolchain.sources(project), partial(toolchain.shortcuts_to_verify, project)
            )
        except CodeFault as fault:
            advice = "raise the limits under `sandbox`, or leave out the test that does it"
            raise SetupError(f"{project.name} cannot be tested intact: {fault}; {advice}", fault.log) from fault

    def judge(
        self, intact: IntactRun, changes: FileChanges, *, exhaustive: bool = False, fail_fast: bool = False
    ) -> Judgement:
        edit, shortcuts = self.project.single_edit(changes), Shortcuts()
        if edit and not exhaustive and intact.data["has_shortcuts"]:
            shortcuts = self.toolchain.shortcuts(self.project, intact, edit, fail_fast)
        outcome = self.builder.run(
            changes, limits=intact.data["limits"], shortcuts=shortcuts.for_worker, is_edit=edit is not None
        )
        seconds = sum(cost for stage, cost in outcome.costs.items() if stage.endswith("tests"))
        facts: dict[str, Any] = {"fail_fast": fail_fast, "route": outcome.route, "test_seconds": seconds}
        if outcome.broken:
            return judge_broken(outcome.broken, log=outcome.log, stalled=outcome.stalled, **facts)
        passed = outcome.passed | shortcuts.unaffected if outcome.route == "related tests" else outcome.passed
        # Tests with a failure of their own say more than those that it kept from running.
        failed = sorted(set(intact.passing) - passed, key=lambda test: (not outcome.failed.get(test), test))
        detail = _why(failed[0], outcome.failed) if failed else ""
        return judge_tests(intact, failed, detail=detail, log=outcome.log if failed else "", **facts)

    def close(self) -> None:
        self.builder.close()


def _why(test: str, failed: Mapping[str, str]) -> str:
    """A file that does not load is recorded under its path."""
    return failed.get(test, failed.get(test.partition(" > ")[0], "it did not run to its end"))
