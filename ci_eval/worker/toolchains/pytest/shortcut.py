"""Judges one change to one file by the tests that can see it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...core.changes import apply_changes
from .change import CodeChange
from .events import Run
from .forks import Forks
from .selection import TRAP, Selection, TestMap, after, members
from .tables import read_tests
from .workspace import Workspace

# An answer that keeps leaving new state behind is cheaper to run against every test.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Shortcut:
    workspace: Workspace
    forks: Forks
    path: str
    contents: bytes
    change: CodeChange
    moves_lines: bool
    fail_fast: bool

    @property
    def _map(self) -> TestMap:
        return self.forks.suite.test_map

    def judge(self) -> Run | None:
        """None if a test may have failed only because others were left out.

        The run is "confirmed" if a test fails that is known to pass on the intact code in this job.
        """
        test_map = self._map
        reaching = test_map.reach.reaching(self.path, self.change)
        affected = test_map.affected_by(self.path, self.change)
        likely = self._likely_to_fail(reaching)
        tries_few = self.fail_fast and likely not in (0, affected)
        if tries_few and (run := self._find_failure(test_map.before_failure(likely, self.change))):
            return run
        for number in range(_ATTEMPTS):
            selection = test_map.select(test_map.every if number == _ATTEMPTS - 1 else affected)
            run = self._run(selection)
            if "more" not in run:
                break
            affected = selection.affected | read_tests(run["more"])
        assert run
        if (confirmed := self._confirm(run, selection)) is None:
            return None
        is_decided = "problem" in run or (self.fail_fast and confirmed)
        return {**(run if is_decided or not test_map.apart else self._add_apart(run)), "confirmed": confirmed}

    def seek_failure(self) -> Run | None:
        """As `judge`, but it passes once the tests that reach the change do."""
        test_map = self._map
        if test_map.apart or test_map.reach.needs_import(self.path, self.change):
            return self.judge()
        reaching = test_map.reach.reaching(self.path, self.change)
        for tests in dict.fromkeys((self._likely_to_fail(reaching), reaching)):
            selection = Selection(0, test_map.before_failure(tests, self.change))
            run = self._run(selection)
            if confirmed := self._confirm(run, selection):
                break
        return self.judge() if confirmed is None else {**run, "confirmed": confirmed}

    def _likely_to_fail(self, reaching: int) -> int:
        return (self._is_warm() and self._map.first_try(reaching)) or reaching

    def _find_failure(self, tests: int) -> Run | None:
        """Only a failure counts here, so no test need be watched."""
        selection = Selection(0, tests)
        run = self._run(selection)
        return {**run, "confirmed": True} if self._confirm(run, selection) else None

    def _is_warm(self) -> bool:
        # The other functions of a warm process keep their line numbers, which a test that reads the file would see.
        shows_lines = self.moves_lines and self._map.reach.sources.get(self.path)
        return self.forks.can_be_warm and not shows_lines and not self._map.reach.needs_import(self.path, self.change)

    def _run(self, selection: Selection) -> Run:
        selection = Selection(selection.affected, selection.chosen & ~self._map.apart)
        apply_changes({self.path: self.contents})
        run, route = None, "warm fork"
        if self._is_warm() and not (
            run := self.forks.run_warm(self.path, self.change.codes, selection, self.fail_fast)
        ):
            self.workspace.restore()
            apply_changes({self.path: self.contents})
        if run is None:
            run, route = self.forks.import_anew(selection, self.fail_fast), "new import"
        self.workspace.restore()
        return {"expected": self._map.names(selection.chosen), **run, "route": route}

    def _confirm(self, run: Run, selection: Selection) -> bool | None:
        """Whether the run's first failure is the answer's. None if the fork, or leaving tests out, may be its cause."""
        test_map, passing = self._map, self.forks.suite.passing
        if "absent" in run or (run["uncollected"] and run["expected"] is None and set(passing) - run["tests"].keys()):
            return True  # the warm process has collected them all
        failed = (name for name, event in run["tests"].items() if not event["passed"] and name in passing)
        first = next(failed, run["running"] if "problem" in run else None)
        if first is None:
            return "problem" in run and not run["stalled"]  # in starting, which the warm process has done
        index = next((each for each in members(selection.chosen) if test_map.tests[each] == first), None)
        if index is None or first not in passing:
            return False
        if _is_own_error(run["tests"].get(first, {}).get("detail", ""), self.change.words):
            return True
        test, before = 1 << index, selection.chosen & ~after(index)
        if run["expected"] is None or before == test_map.every & ~after(index):
            return self.forks.passes_intact(test_map.with_needs(test), test) or None
        is_cheaper_alone = selection.affected and run["route"] == "warm fork" and test_map.take_long(before)
        is_confirmed = (is_cheaper_alone and self._find_failure(test_map.with_needs(test))) or self.forks.passes_intact(
            before, test
        )
        return True if is_confirmed else None

    def _add_apart(self, run: Run) -> Run:
        names = self._map.names(self._map.apart)
        apply_changes({self.path: self.contents})
        apart = self.workspace.run_whole(self.forks.suite.limits.timings, only=names)
        expected = None if run["expected"] is None else [*run["expected"], *names]
        return {**run, **apart, "tests": run["tests"] | apart["tests"], "expected": expected}


def _is_own_error(detail: str, words: frozenset[str]) -> bool:
    """No machine or order of tests makes an answer use an unknown name, or raise what the holes' trap raises."""
    found = re.fullmatch(rf"NameError: name '(\w+)' is not defined|({TRAP})", detail)
    return found is not None and (found[1] or found[2]) in words
