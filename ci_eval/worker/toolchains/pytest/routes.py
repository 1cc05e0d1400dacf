"""Takes the cheapest route that is sound for a change: the tests that can see it, or the whole suite."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ...core.changes import FileChanges, apply_changes
from ...core.supervise import ChildCrashed
from .change import ChangeKind, compare, describe_error
from .events import Run
from .forks import Forks
from .shortcut import Shortcut
from .subset import MappedSuite
from .unwatched import UnwatchedShortcut
from .workspace import Workspace


class Routes:
    def __init__(self, workspace: Workspace, paths: list[str], passing: list[str], data: dict[str, Any]) -> None:
        self._workspace = workspace
        self._passing = frozenset(passing)
        self._timings = data["timings"]
        self._forks = None
        if data["map"] and not workspace.has_own_build:
            self._forks = Forks(workspace, MappedSuite.of(paths, passing, data), data["libraries"])

    def judge(self, changes: FileChanges, *, exhaustive: bool, fail_fast: bool, seeks_failure: bool) -> Run:
        """The run, with its "route", and under "expected" the tests that should have run (None for all)."""
        run = None
        try:
            if len(changes) == 1 and not exhaustive:
                [(path, contents)] = changes.items()
                with suppress(ChildCrashed):  # a shortcut that fails only sends this answer the slow way
                    run = None if contents is None else self._take_shortcut(path, contents, fail_fast, seeks_failure)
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

    def _take_shortcut(self, path: str, contents: bytes, fail_fast: bool, seeks_failure: bool) -> Run | None:
        forks = self._forks
        if forks is None or not forks.suite.sources.find(path) or not forks.suite.test_map.reach.covers(path):
            return None
        with open(path, "rb") as file:
            original = file.read()
        change = compare(original, contents, path)
        if change.kind is ChangeKind.BROKEN:
            return _unparsed(change.error)
        if change.kind is ChangeKind.ANYTHING or not forks.start():
            return None
        moves_lines = original.count(b"\n") != contents.count(b"\n")
        kind = Shortcut if forks.suite.test_map.is_watched else UnwatchedShortcut
        shortcut = kind(self._workspace, forks, path, contents, change, moves_lines, fail_fast)
        try:
            return shortcut.seek_failure() if seeks_failure else shortcut.judge()
        except EOFError:  # the answer ended its parent process
            forks.close()
            return None


def _unparsed(error: str) -> Run:
    return {"route": "syntax", "broken": f"does not compile: {error}"}
