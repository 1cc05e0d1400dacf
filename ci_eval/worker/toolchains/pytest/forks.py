"""Runs chosen tests in a child: a fork of the warm process, or one that imports the project anew."""

from __future__ import annotations

import gc
import os
from types import CodeType
from typing import Any

from ...core.supervise import ChildCrashed
from .events import Run
from .heap import Heap
from .mentions import roots_of
from .preload import import_all
from .runner import PytestPlugin
from .selection import Selection
from .state import StateWatcher
from .subset import MappedSuite, run_subset
from .warm import Warm
from .workspace import Workspace


class Forks:
    def __init__(self, workspace: Workspace, suite: MappedSuite, libraries: list[str]) -> None:
        self.suite = suite
        self.can_be_warm = False
        self._workspace = workspace
        self._libraries = libraries
        self._warm: Warm | None = None
        self._variables: dict[str, str] = {}  # those that the warm process has
        self._seen_intact: dict[tuple[int, int], bool] = {}

    def start(self) -> bool:
        """Whether the intact project's tests are collected here as they were in the reference run."""
        if self._warm is None:
            workspace = self._workspace
            import_all(self._libraries)
            gc.freeze()
            workspace.services.start()
            self._variables, may_be_used = dict(os.environ), workspace.services.watch_use()
            self._warm = Warm(self.suite, workspace.arguments, workspace.isolate, workspace.spare)
            uses_services = may_be_used()
            workspace.spare[:] = [self._warm.child.pid]
            workspace.on_fork = self._warm.detach
            # Files or rows made by an import would have to be there for a fork, and absent for a new import.
            leaves_something = bool(workspace.restore()) or uses_services
            self.can_be_warm = self._warm.is_ready and self.suite.test_map.forkable and not leaves_something
        return self._warm.is_ready

    def run_warm(self, path: str, codes: tuple[CodeType, ...], selection: Selection, fail_fast: bool) -> Run | None:
        """None if it cannot be done so. Raises `EOFError` if the warm process is gone."""
        if not (self._warm and self.can_be_warm):
            return None
        if services := self._workspace.services:
            services.start()
            if os.environ != self._variables:  # a server has had to take another port
                return None
        return self._warm.run(path, codes, selection, fail_fast)

    def import_anew(self, selection: Selection, fail_fast: bool) -> Run:
        """If other tests are collected than the map has, all run, and "expected" is None."""
        suite, test_map = self.suite, self.suite.test_map

        def drive(runner: PytestPlugin, items: list[Any]) -> None:
            if list(map(runner.name, items)) == test_map.tests and selection.chosen | test_map.apart != test_map.every:
                state = StateWatcher(Heap(suite.sources, roots_of(items))) if selection.affected else None
                gc.freeze()
                run_subset(runner, items, suite, state, selection, fail_fast)
                return
            runner.emit(expected=None)
            apart = test_map.names(test_map.apart)
            stop_at = frozenset(suite.passing if fail_fast else ()).difference(apart)
            runner.run_until([item for item in items if runner.name(item) not in apart], stop_at)

        arguments = self._workspace.arguments
        return self._workspace.fork(
            lambda events: PytestPlugin(events, suite.limits, drive).main(arguments), suite.limits
        )

    def passes_intact(self, tests: int, wanted: int) -> bool:
        """Whether the `wanted` ones pass on the intact code when only these tests run."""
        if (tests, wanted) not in self._seen_intact:
            selection = Selection(0, tests)
            self.start()
            try:
                results = (self.run_warm("", (), selection, False) or self.import_anew(selection, False))["tests"]
            except (EOFError, ChildCrashed):
                self.close()
                results = {}
            self._workspace.restore()
            names = self.suite.test_map.names(wanted)
            self._seen_intact[tests, wanted] = all(name in results and results[name]["passed"] for name in names)
        return self._seen_intact[tests, wanted]

    def close(self) -> None:
        if self._warm:
            self._workspace.spare.clear()
            self._workspace.on_fork = lambda: None
            self._warm.close()
            self._warm = None
