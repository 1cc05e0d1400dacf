"""Takes the cheapest route that is sound for a change: new code in a warm fork, a new import, or the whole suite."""

from __future__ import annotations

import gc
import re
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
from .selection import Selection, TestMap, after, members
from .state import StateWatcher
from .subset import FREE_LOOKS, MappedSuite, run_subset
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
        self._seen_intact: dict[tuple[int, int], bool] = {}

    def judge(self, changes: FileChanges, *, exhaustive: bool, fail_fast: bool) -> Run:
        """The run, with its "route", and under "expected" the tests that should have run (None for all).

        It is "confirmed" if the first test that it fails was seen to pass on the intact code in this job.
        """
        run = None
        try:
            if len(changes) == 1 and not exhaustive:
                [(path, contents)] = changes.items()
                with suppress(ChildCrashed):  # a shortcut that fails only sends this answer the slow way
                    run = None if contents is None else self._take_shortcut(path, contents, fail_fast)
            return run or self._run_whole(changes, fail_fast)
        except EOFError:  # the answer ended the warm process
            self.close()
            return self._run_whole(changes, fail_fast)
        finally:
            self._workspace.restore()

    def passes_intact(self, tests: int, wanted: int) -> bool:
        """Whether the `wanted` ones pass on the intact code when only these tests run."""
        suite = self._suite
        assert suite
        if (tests, wanted) not in self._seen_intact:
            warm, selection = self._warm_up(suite), Selection(0, tests)
            try:
                run = (
                    warm.run("", (), selection, False)
                    if warm and self._can_fork
                    else self._import_anew(selection, False)
                )
            except (EOFError, ChildCrashed):
                self.close()
                run = None
            self._workspace.restore()
            results = run["tests"] if run else {}
            names = (suite.test_map.tests[index] for index in members(wanted))
            self._seen_intact[tests, wanted] = all(name in results and results[name]["passed"] for name in names)
        return self._seen_intact[tests, wanted]

    def close(self) -> None:
        if self._warm:
            self._workspace.spare.clear()
            self._workspace.on_fork = lambda: None
            self._warm.close()
            self._warm = None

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
        # The other functions of a warm process keep their line numbers, which a test that reads the file would see.
        moves_lines = test_map.reading_source(path) and original.count(b"\n") != contents.count(b"\n")
        needs_import = test_map.needs_import(path, change)

        def attempt(selection: Selection) -> Run:
            apply_changes({path: contents})
            if self._can_fork and not needs_import and not moves_lines:
                if (run := warm.run(path, change.codes, selection, fail_fast)) is not None:
                    return {**run, "route": "warm fork"}
                self._workspace.restore()
                apply_changes({path: contents})
            return {**self._import_anew(selection, fail_fast), "route": "new import"}

        reaching = affected = test_map.reaching(path, change)
        # An import or a cache can keep a result where nothing sees it, as in a library's registry.
        if needs_import or test_map.depends_on_order(change):
            affected = test_map.every
        likely = reaching if needs_import or not self._can_fork else test_map.first_try(reaching) or reaching
        run = None
        if fail_fast and likely not in (0, affected):
            run = self._run_affected(attempt, change, likely, is_first_try=True)
        if not run or not run["confirmed"]:
            run = self._run_affected(attempt, change, affected, is_first_try=False)
        if run and test_map.apart and "problem" not in run and not (fail_fast and run["confirmed"]):
            apply_changes({path: contents})
            names = [test_map.tests[index] for index in members(test_map.apart)]
            apart = self._workspace.run_whole(self._timings, only=names)
            expected = None if run["expected"] is None else [*run["expected"], *names]
            run = {**run, **apart, "tests": run["tests"] | apart["tests"], "expected": expected}
        return run

    def _run_affected(
        self, attempt: Callable[[Selection], Run], change: CodeChange, affected: int, *, is_first_try: bool
    ) -> Run | None:
        """None if a test may have failed only because others were left out."""
        assert self._suite
        test_map = self._suite.test_map
        for number in range(_ATTEMPTS):
            if is_first_try:  # only a failure counts, so no test need be watched
                selection = Selection(0, test_map.with_predecessors(affected, change.words))
            else:
                selection = test_map.select(test_map.every if number == _ATTEMPTS - 1 else affected, change.words)
            chosen = selection.chosen & ~test_map.apart
            run = attempt(Selection(selection.affected, chosen))
            self._workspace.restore()
            if "more" not in run:
                break
            affected = selection.affected | int(run["more"], 16)
        names = {test_map.tests[index]: index for index in members(chosen)}
        run = {"expected": list(names), **run, "confirmed": False}
        failed = [name for name, event in run["tests"].items() if not event["passed"] and name in self._passing]
        first = next(iter(failed), run["running"] if "problem" in run else None)
        if "absent" in run or (
            run["uncollected"] and not self._passing.issubset(run["tests"]) and run["expected"] is None
        ):
            return {**run, "confirmed": True}  # the warm process has collected them all
        if first not in names or first not in self._passing:
            return run
        if _is_own_error(run["tests"].get(first, {}).get("detail", ""), change.words):
            return {**run, "confirmed": True}
        bit, before = 1 << names[first], chosen & ~after(names[first])
        if run["expected"] is None or before == test_map.every & ~after(names[first]):
            return {**run, "confirmed": self.passes_intact(test_map.with_predecessors(bit), bit)}
        return {**run, "confirmed": True} if self.passes_intact(before, bit) else None

    def _import_anew(self, selection: Selection, fail_fast: bool) -> Run:
        suite = self._suite
        assert suite
        is_whole = selection.chosen | suite.test_map.apart == suite.test_map.every

        def drive(runner: PytestPlugin, items: list[Any]) -> None:
            names = [runner.name(item) for item in items]
            if names == suite.test_map.tests and not is_whole:
                state = StateWatcher(Heap(suite.sources, roots_of(items)), FREE_LOOKS) if selection.affected else None
                gc.freeze()
                run_subset(runner, items, suite, state, selection, fail_fast)
                return
            runner.emit(expected=None)
            apart = {suite.test_map.tests[index] for index in members(suite.test_map.apart)}
            runner.run_until(
                [item for item in items if runner.name(item) not in apart],
                (self._passing - apart) if fail_fast else frozenset(),
            )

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


def _unparsed(error: str) -> Run:
    return {"route": "syntax", "broken": f"does not compile: {error}"}


def _is_own_error(detail: str, words: frozenset[str]) -> bool:
    """No machine or order of tests makes an answer use an unknown name, or raise an error that it names unasked."""
    found = re.fullmatch(r"NameError: name '(\w+)' is not defined|(SystemError)", detail)
    return found is not None and (found[1] or found[2]) in words
