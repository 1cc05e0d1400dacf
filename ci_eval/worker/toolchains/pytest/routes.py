"""Takes the cheapest route that is sound for a change: new code in a warm fork, a new import, or the whole suite."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...core.changes import FileChanges, apply_changes
from ...core.supervise import ChildCrashed
from .change import ChangeKind, CodeChange, compare, describe_error
from .events import Run
from .heap import Heap, Sources
from .limits import TimeLimits
from .mentions import roots_of
from .preload import import_all
from .runner import PytestPlugin
from .selection import TestMap, members
from .state import StateWatcher
from .subset import MappedSuite, run_subset
from .warm import Warm
from .workspace import Workspace

# An answer that keeps leaving new state behind is cheaper to run against every test.
_ATTEMPTS = 3


class Routes:
    def __init__(self, workspace: Workspace, paths: list[str], passing: list[str], data: dict[str, Any]) -> None:
        self._workspace = workspace
        self._passing = frozenset(passing)
        self._timings = data["timings"]
        self._libraries = data["libraries"]
        self._suite = None
        if data["map"] and not workspace.has_own_build:
            self._suite = MappedSuite(Sources(paths), TestMap(data["map"]), TimeLimits(self._timings), self._passing)
        self._warm: Warm | None = None
        self._can_fork = False

    def judge(self, changes: FileChanges, *, exhaustive: bool, fail_fast: bool) -> Run:
        """The run, with its "route", and under "expected" the tests that should have run (None for all)."""
        run = None
        try:
            if len(changes) == 1 and not exhaustive:
                [(path, contents)] = changes.items()
                with suppress(ChildCrashed):  # a shortcut that fails only sends this answer the slow way
                    run = None if contents is None else self._take_shortcut(path, contents, fail_fast)
            return run or self._run_whole(changes, fail_fast)
        finally:
            self._workspace.restore()

    def _run_whole(self, changes: FileChanges, fail_fast: bool) -> Run:
        self._workspace.restore()
        for contents in (data for path, data in changes.items() if data and path.endswith(".py")):
            try:
                compile(contents, "<lenient>", "exec", dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                return _unparsed(describe_error(error) or "it is nested too deeply")
        apply_changes(changes)
        if log := self._workspace.build(self._timings["build"]):
            return {"route": "build", "broken": "the build fails", "log": log}
        run = self._workspace.run_whole(self._timings, self._passing if fail_fast else ())
        return {**run, "route": "whole suite", "expected": None}

    def _take_shortcut(self, path: str, contents: bytes, fail_fast: bool) -> Run | None:
        if self._suite is None or not self._suite.sources.find(path) or not self._suite.test_map.covers(path):
            return None
        test_map = self._suite.test_map
        with open(path, "rb") as file:
            original = file.read()
        change = compare(original, contents, path)
        if change.kind is ChangeKind.BROKEN:
            return _unparsed(change.error)
        if change.kind is ChangeKind.ANYTHING or not (warm := self._warm_up(self._suite)):
            return None
        affected = test_map.reaching(path, change)
        # The other functions of a warm process keep their line numbers, which a test that reads the file would see.
        moves_lines = test_map.reading_source(path) and original.count(b"\n") != contents.count(b"\n")
        run = None
        if test_map.needs_import(path, change):
            # An import can leave its mark where nothing can see it, as in a library's registry, so any test may differ.
            affected = test_map.every
        elif self._can_fork and not moves_lines:
            try:
                run = self._repeat(
                    path,
                    contents,
                    affected,
                    lambda tests: warm.run(path, change, tests, fail_fast),
                )
            except EOFError:  # the answer ended its parent process
                self._cool()
                return None
        if run is not None:
            return {**run, "route": "warm fork"}
        run = self._repeat(path, contents, affected, lambda tests: self._import_anew(change, tests, fail_fast))
        return run and {**run, "route": "new import"}

    def _repeat(self, path: str, contents: bytes, affected: int, attempt: Callable[[int], Run | None]) -> Run | None:
        assert self._suite
        test_map = self._suite.test_map
        for number in range(_ATTEMPTS):
            apply_changes({path: contents})
            run = attempt(test_map.every if number == _ATTEMPTS - 1 else affected)
            self._workspace.restore()
            if run is None or "more" not in run:
                break
            affected |= int(run["more"], 16)
        if run is None or "more" in run:
            return None
        chosen = [test_map.tests[index] for index in members(int(run["chosen"], 16))] if "chosen" in run else None
        return {**run, "expected": chosen}

    def _import_anew(self, change: CodeChange, affected: int, fail_fast: bool) -> Run:
        suite = self._suite
        assert suite

        def drive(runner: PytestPlugin, items: list[Any]) -> None:
            names = [runner.name(item) for item in items]
            if names != suite.test_map.tests or affected == suite.test_map.every:
                if fail_fast and (absent := self._passing - set(names)):
                    runner.emit(absent=sorted(absent))
                else:
                    runner.run_all(
                        items, lambda item, passed: passed or not fail_fast or runner.name(item) not in suite.passing
                    )
                return
            state = StateWatcher(Heap(suite.sources, roots_of(items)))
            gc.freeze()
            run_subset(runner, items, suite, state, affected, change.words, fail_fast)

        arguments = self._workspace.arguments
        return self._workspace.fork(
            lambda events: PytestPlugin(events, suite.limits, drive).main(arguments), suite.limits
        )

    def _warm_up(self, suite: MappedSuite) -> Warm | None:
        if self._warm is None:
            workspace = self._workspace
            import_all(self._libraries)
            gc.freeze()
            self._warm = Warm(suite, workspace.arguments, workspace.isolate, workspace.spare)
            workspace.spare[:] = [self._warm.child.pid]
            workspace.on_fork = self._warm.detach
            # Files made by an import would have to be there for a fork, and absent for a new import.
            leaves_files = bool(workspace.restore())
            self._can_fork = suite.test_map.forkable and not leaves_files
        return self._warm if self._warm.is_ready else None

    def _cool(self) -> None:
        if self._warm:
            self._workspace.spare.clear()
            self._workspace.on_fork = lambda: None
            self._warm.close()
            self._warm = None


def _unparsed(error: str) -> Run:
    return {"route": "syntax", "broken": f"does not compile: {error}"}
