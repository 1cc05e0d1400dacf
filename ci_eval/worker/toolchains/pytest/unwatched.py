"""Judges a change in a project whose state is not watched, where any test may leave something for any other."""

from __future__ import annotations

from ...core.changes import apply_changes
from .events import Run
from .selection import TRAP, Selection
from .shortcut import Shortcut

# It takes a run of its own to try the tests that reach a probe alone, which pays only where so many others come first.
_MANY_TESTS = 100


class UnwatchedShortcut(Shortcut):
    """No test is left out before one whose failure counts. What a warm fork saves is importing and collecting."""

    def judge(self) -> Run | None:
        return self._run_warm(self._map.every)

    def seek_failure(self) -> Run | None:
        reach = self._map.reach
        reaching = reach.reaching(self.path, self.change)
        if not reaching or reach.needs_import(self.path, self.change):
            return None
        up_to_last = (1 << reaching.bit_length()) - 1
        if (up_to_last & ~reaching).bit_count() >= _MANY_TESTS:
            run = self._run_warm(reaching) or self._run_anew(reaching)
            failed = self._map.names(self._failed(run))
            is_trapped = failed and TRAP in self.change.words and run["tests"][failed[0]]["detail"] == TRAP
            if is_trapped or not (failed or "problem" in run):
                return run
        return self._run_warm(up_to_last) or self._run_anew(up_to_last)

    def _run_warm(self, tests: int) -> Run | None:
        """None unless it can be done so, and whatever fails is the change's doing."""
        if not self._is_warm():
            return None
        apply_changes({self.path: self.contents})
        run = self.forks.run_warm(self.path, self.change.codes, Selection(0, tests), self.fail_fast)
        self.workspace.restore()
        # A fork's clock does not see a server at work, so only a new interpreter can tell a time-out.
        if run is None or "problem" in run:
            return None
        failed = self._failed(run)
        if failed and not self._pass_intact(failed, tests):
            self.forks.can_be_warm = False  # it would fail later answers too
            return None
        return {**run, "route": "warm fork", "expected": self._map.names(tests), "confirmed": bool(failed)}

    def _pass_intact(self, failed: int, tests: int) -> bool:
        """The first is tried alone. One run of the whole suite speaks for the others, and for all later answers."""
        passes, first = self.forks.passes_intact, failed & -failed
        if failed != first and not passes(self._map.every, self._map.among(self.forks.suite.passing)):
            return False
        return passes(first, first) or passes(tests & (2 * first - 1), first)

    def _run_anew(self, tests: int) -> Run:
        suite, names = self.forks.suite, self._map.names(tests)
        apply_changes({self.path: self.contents})
        run = self.workspace.run_whole(suite.limits.timings, set(names).intersection(suite.passing), only=names)
        self.workspace.restore()
        return {**run, "route": "new import", "expected": names}

    def _failed(self, run: Run) -> int:
        failed = {name for name, event in run["tests"].items() if not event["passed"]}
        return self._map.among(failed.intersection(self.forks.suite.passing))
