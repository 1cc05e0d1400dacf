"""The part of a `Toolchain` that is the same for every runner in worker/toolchains/external."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from ci_eval.sandbox.base import Job
from ci_eval.toolchains.base import IntactRun, Judgement, Project, judge_broken, judge_tests
from ci_eval.toolchains.external.intact import measure
from ci_eval.toolchains.external.link import Link
from ci_eval.toolchains.external.syntax import is_same_code


@dataclass(frozen=True, kw_only=True)
class FileEdit:
    project: Project
    reference: IntactRun
    path: str
    contents: bytes
    fail_fast: bool


@dataclass(frozen=True)
class Shortcuts:
    for_worker: Mapping[str, Any] = field(default_factory=dict)
    # Tests that the change cannot reach, and that the worker is told not to run.
    unaffected: frozenset[str] = frozenset()


class ExternalToolchain(ABC):
    suffixes: tuple[str, ...]

    @abstractmethod
    def settings(self, project: Project) -> dict[str, Any]:
        """For the worker. "module" names the one in worker/toolchains/external that gets them."""

    @abstractmethod
    def shortcuts(self, change: FileEdit) -> Shortcuts: ...

    def shortcuts_to_verify(self, project: Project, learned: Any) -> Mapping[str, Any]:
        """Those that must give the intact project its usual results, or else none is ever taken."""
        return {}

    def sources(self, project: Project) -> Sequence[str]:
        top = f"{project.src_path}/" if project.src_path else ""
        return [path for path in project.contents if path.endswith(self.suffixes) and f"{path}/".startswith(top)]

    def reference(self, job: Job, project: Project) -> IntactRun:
        with closing(Link(job, project, self.settings(project))) as link:
            return measure(link, project, self.sources(project), lambda it: self.shortcuts_to_verify(project, it))

    def decide(
        self, project: Project, reference: IntactRun, path: str, contents: bytes, *, fail_fast: bool = False
    ) -> Judgement | None:
        intact = project.contents[path]
        if contents == intact or (reference.data["ignores_layout"] and is_same_code(path, intact, contents)):
            return judge_tests(reference, (), fail_fast=fail_fast, route="same syntax")
        return None

    def open(self, job: Job, project: Project, reference: IntactRun) -> ExternalSession:
        return ExternalSession(self, Link(job, project, self.settings(project)), project, reference)


@dataclass(frozen=True)
class ExternalSession:
    toolchain: ExternalToolchain
    link: Link
    project: Project
    reference: IntactRun

    def judge(self, path: str, contents: bytes, *, exhaustive: bool = False, fail_fast: bool = False) -> Judgement:
        reference, shortcuts = self.reference, Shortcuts()
        if not exhaustive and reference.data["has_shortcuts"]:
            change = FileEdit(
                project=self.project, reference=reference, path=path, contents=contents, fail_fast=fail_fast
            )
            shortcuts = self.toolchain.shortcuts(change)
        outcome = self.link.run(
            {path: contents}, limits=reference.data["limits"], shortcuts=shortcuts.for_worker, is_answer=True
        )
        seconds = sum(cost for stage, cost in outcome.costs.items() if stage.endswith("tests"))
        facts: dict[str, Any] = {"fail_fast": fail_fast, "route": outcome.route, "test_seconds": seconds}
        if outcome.broken:
            return judge_broken(outcome.broken, log=outcome.log, **facts)
        passed = outcome.passed | shortcuts.unaffected if outcome.route == "related tests" else outcome.passed
        # Tests with a failure of their own say more than those that it kept from running.
        failed = sorted(set(reference.passing) - passed, key=lambda test: (not outcome.failed.get(test), test))
        detail = _why(failed[0], outcome.failed) if failed else ""
        return judge_tests(reference, failed, detail=detail, log=outcome.log if failed else "", **facts)

    def close(self) -> None:
        self.link.close()


def _why(test: str, failed: Mapping[str, str]) -> str:
    """A file that does not load is recorded under its path."""
    return failed.get(test, failed.get(test.partition(" > ")[0], "it did not run to its end"))
