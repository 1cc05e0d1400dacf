"""The part of a `Toolchain` that is the same for every runner in worker/toolchains/external."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ci_eval.errors import ConfigError, SetupError
from ci_eval.languages import is_test_file, suffixes_of
from ci_eval.languages.layout import is_aside, is_under, source_folders
from ci_eval.sandbox.base import Command, Job, Recipe
from ci_eval.sandbox.worker_client import CodeFault
from ci_eval.toolchains.advice import set_up_diagnosis
from ci_eval.toolchains.base import FileEdit, IntactRun, Judgement, Project, judge_broken, judge_tests
from ci_eval.toolchains.external.builder import Builder, file_of
from ci_eval.toolchains.external.intact import measure
from ci_eval.toolchains.external.syntax import is_same_code
from ci_eval.worker.core.changes import FileChanges

WORKERS = ("toolchains.external", "services")
# Any test may leave something in a server for any other, so no test may be left out, nor its result reused.
_SOUND_WITH_SERVICES = ("cache",)


@dataclass(frozen=True)
class Shortcuts:
    for_worker: Mapping[str, Any] = field(default_factory=dict)
    # Tests that the change cannot reach, and that the worker is told not to run.
    unaffected: frozenset[str] = frozenset()


class ExternalToolchain(ABC):
    runner: str
    language: str
    has_shortcuts = True
    # Whether `shortcuts_to_verify` also hold when files are added or removed, or several change.
    has_shortcuts_for_any_change = False

    def make_recipe(
        self, project: Project, commands: Sequence[Command], env: Mapping[str, str], image: str | None
    ) -> Recipe:
        """`commands` follow even the user's own, as they fetch what the tests need to run offline."""
        options = project.options
        if options.packages:
            raise ConfigError(
                f"`packages` installs Python and npm packages only; declare those of {project.name} in its build "
                "file, or use `setup_commands` or `image`"
            )
        return Recipe(
            name=project.name,
            files=project.files,
            commands=(*(options.setup or ()), *filter(None, [options.build]), *commands),
            env={**env, **options.variables},
            image=options.image,
            diagnose=set_up_diagnosis(project),
            default_image=image,
            workers=(*WORKERS, f"toolchains.{self.runner}"),
        )

    @abstractmethod
    def settings(self, project: Project) -> dict[str, Any]:
        """For the worker. "module" names the one in worker/toolchains whose driver gets them."""

    def shortcuts(self, project: Project, intact: IntactRun, edit: FileEdit) -> Shortcuts:
        return Shortcuts(self.shortcuts_to_verify(project, intact.data["learned"]))

    def shortcuts_to_verify(self, project: Project, learned: Any) -> Mapping[str, Any]:
        """Those that must give the intact project its usual results, or else none is ever taken."""
        return {}

    def shortcuts_when_intact(self, learned: Any) -> Mapping[str, Any]:
        """Those that still show whether the intact project passes on this machine."""
        return {}

    def with_coverage(self, project: Project, intact: IntactRun, builder: Builder) -> IntactRun:
        """Adds what a further run shows of the code that the tests reach, if its runner can tell."""
        return intact

    def sources(self, project: Project) -> Sequence[str]:
        def is_source(path: str) -> bool:
            inner = path.removeprefix(project.src_path).lstrip("/")
            return not is_test_file(inner) and not is_aside(inner.rpartition("/")[0].partition("src/")[0])

        paths = (path for path in project.contents if path.endswith(suffixes_of(self.language)))
        return [path for path in paths if is_under(path, project.src_path) and is_source(path)]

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

    def run_intact(self, on_progress: Callable[[str], None]) -> IntactRun:
        toolchain, project = self.toolchain, self.project
        try:
            folders = [project.src_path] if project.src_path else source_folders(project.contents, toolchain.language)

            def shortcuts(learned: Any) -> Mapping[str, Any]:
                return self._sound(Shortcuts(toolchain.shortcuts_to_verify(project, learned))).for_worker

            intact = measure(self.builder, project, toolchain.sources(project), folders, shortcuts, on_progress)
            intact = intact.model_copy(update={"has_shortcuts": intact.has_shortcuts and toolchain.has_shortcuts})
            return toolchain.with_coverage(project, intact, self.builder)
        except CodeFault as fault:
            advice = "raise the limits under `sandbox`, or leave out the test that does it"
            raise SetupError(f"{project.name} cannot be tested intact: {fault}; {advice}", fault.log) from fault

    def judge(
        self,
        intact: IntactRun,
        changes: FileChanges,
        *,
        exhaustive: bool = False,
        fail_fast: bool = False,
        seeks_failure: bool = False,
    ) -> Judgement:
        edit, shortcuts = self.project.single_edit(changes), Shortcuts()
        # A test that fails already would stop the runner before it came to those that count.
        stops_early = fail_fast and not (exhaustive or intact.failing or intact.unloaded)
        if edit and not exhaustive and intact.has_shortcuts:
            shortcuts = self.toolchain.shortcuts(self.project, intact, edit)
        elif not changes and not exhaustive and intact.has_shortcuts:
            shortcuts = Shortcuts(self.toolchain.shortcuts_when_intact(intact.data["learned"]))
        elif not exhaustive and intact.has_shortcuts and self.toolchain.has_shortcuts_for_any_change:
            shortcuts = Shortcuts(self.toolchain.shortcuts_to_verify(self.project, intact.data["learned"]))
        shortcuts = self._sound(shortcuts)
        for_worker = {**shortcuts.for_worker, "skip_checks": True} if seeks_failure else shortcuts.for_worker
        run = partial(
            self.builder.run,
            changes,
            limits=intact.data["limits"],
            is_edit=edit is not None,
            checks=intact.checks,
            decisive=intact.passing if fail_fast and intact.checks else (),
        )
        outcome = run(shortcuts={**for_worker, "stop_early": True} if stops_early else for_worker)
        counted = (name for test in intact.passing for name in (test, file_of(test)))
        is_cut_short = stops_early and outcome.failed and not outcome.passed.issuperset(intact.passing)
        if is_cut_short and outcome.failed.keys().isdisjoint(counted):
            outcome = run(shortcuts=for_worker)  # what stopped it does not count, as a flaky test does not
        seconds = sum(cost for stage, cost in outcome.costs.items() if stage.endswith("tests"))
        facts: dict[str, Any] = {"fail_fast": fail_fast, "route": outcome.route, "test_seconds": seconds}
        if outcome.broken:
            return judge_broken(outcome.broken, log=outcome.log, stalled=outcome.stalled, **facts)
        passed = outcome.passed | shortcuts.unaffected if outcome.route == "related tests" else outcome.passed
        # Tests with a failure of their own say more than those that it kept from running.
        failed = sorted(set(intact.passing) - passed, key=lambda test: (not outcome.failed.get(test), test))
        failed = failed[:1] if stops_early else failed
        detail = _why(failed[0], outcome.failed) if failed else ""
        return judge_tests(intact, failed, detail=detail, log=outcome.log if failed else "", **facts)

    def close(self) -> None:
        self.builder.close()

    def _sound(self, shortcuts: Shortcuts) -> Shortcuts:
        if not self.project.options.services:
            return shortcuts
        return Shortcuts({key: value for key, value in shortcuts.for_worker.items() if key in _SOUND_WITH_SERVICES})


def _why(test: str, failed: Mapping[str, str]) -> str:
    """A file that does not load is recorded under its path."""
    return failed.get(test, failed.get(file_of(test), "it did not run to its end"))
