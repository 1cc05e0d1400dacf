"""Whether an answer's run at an earlier commit is the very run that the shortcuts would accept today."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import Any

from ci_eval.toolchains.base import FileEdit, IntactRun
from ci_eval.toolchains.pytest.commit_changes import NAME_LOOKUPS, CommitChanges, reflecting_functions
from ci_eval.worker.toolchains.pytest.change import ChangeKind, CodeChange, compare
from ci_eval.worker.toolchains.pytest.probes import function_probe, outermost_functions
from ci_eval.worker.toolchains.pytest.selection import TestMap, after, members
from ci_eval.worker.toolchains.pytest.syntax import first_line
from ci_eval.worker.toolchains.pytest.tables import read_state, read_tests


def function_of_test(test: str) -> str:
    return test.partition("[")[0].rpartition("::")[2]


def in_its_function(edit: FileEdit) -> tuple[object, ...] | None:
    """The edit, told so that changes elsewhere in the file leave it the same. None unless one function holds it."""
    before, now = edit.before.splitlines(keepends=True), edit.after.splitlines(keepends=True)
    head = next((index for index, pair in enumerate(zip(before, now, strict=False)) if pair[0] != pair[1]), len(now))
    added = len(now) - len(before)
    for name, repeat, start, end in _spans(edit.before) if edit.path.endswith(".py") else ():
        if start <= head < end and end + added > start and before[end:] == now[end + added :]:
            return edit.path, name, repeat, b"".join(before[start:end]), b"".join(now[start : end + added])
    return None


@lru_cache(maxsize=256)
def _spans(source: bytes) -> list[tuple[str, int, int, int]]:
    """Each outermost function's name, how many before it have that name, and its lines."""
    try:
        functions = list(outermost_functions(ast.parse(source, "<lenient>")))
    except (SyntaxError, ValueError, RecursionError, MemoryError, SystemError):
        return []
    names = [name for name, _ in functions]
    return [
        (name, names[:index].count(name), first_line(each) - 1, each.end_lineno or 0)
        for index, (name, each) in enumerate(functions)
    ]


class TraceChecker:
    """For the traces of one earlier commit. Which tests an answer needs is decided by today's reference run."""

    def __init__(
        self, changes: CommitChanges, tests_then: Sequence[str], intact: IntactRun, files: Mapping[str, bytes]
    ) -> None:
        self._changes, self._files = changes, files
        self._map = TestMap.from_json(intact.data["map"])
        places = {name: index for index, name in enumerate(self._map.tests)}
        self._places = [places.get(name) for name in tests_then]
        kept = [each for each in self._places if each is not None]
        reach = self._map.reach
        runs_at_import = changes.entries.intersection(reach.at_import) or changes.paths.intersection(
            reach.read_at_import
        )
        self._is_comparable = kept == sorted(set(kept)) and self._map.forkable and not runs_at_import

    def holds(self, trace: Mapping[str, Any], edit: FileEdit, *, stopped_early: bool) -> bool:
        change, test_map = compare(edit.before, edit.after, edit.path), self._map
        if not self._is_comparable or change.kind is not ChangeKind.BODY:
            return False
        if not test_map.reach.covers(edit.path) or test_map.reach.needs_import(edit.path, change):
            return False
        ran, affected = (self._today(read_tests(trace[name])) for name in ("ran", "affected"))
        if ran is None or ran & self._disturbed or self._meets_changes(trace, change, ran):
            return False
        if stopped_early:
            return test_map.before_failure(ran, change) & ~test_map.apart == ran
        if affected is None or test_map.apart or test_map.with_predecessors(ran) != ran:
            return False
        is_closed = test_map.spread(affected | test_map.affected_by(edit.path, change)) == affected
        return is_closed and self._leaves_nothing(trace["looks"], affected, ran)

    def _today(self, tests: int) -> int | None:
        """None if one of them is gone."""
        places = [self._places[index] for index in members(tests)]
        return None if None in places else sum(1 << each for each in places if each is not None)

    @cached_property
    def _disturbed(self) -> int:
        """The tests that meet the changes even on the intact code."""
        changes, reach = self._changes, self._map.reach
        edited = self._map.among({name for name in self._map.tests if function_of_test(name) in changes.tests})
        entering = (reach.probes.get(each, 0) for each in changes.entries)
        return reduce(or_, (*entering, *(reach.sources.get(each, 0) for each in changes.paths)), edited)

    def _meets_changes(self, trace: Mapping[str, Any], change: CodeChange, ran: int) -> bool:
        changes, entered, probed = self._changes, set(trace["entered"]), set(trace["probed"])
        if changes.paths.intersection(trace["read"]) or change.words & (changes.names | changes.tests):
            return True
        if entered & changes.bodies.keys() or not probed.issuperset(changes.bodies.values()):
            return True
        if not changes.names:
            return False
        if change.words & NAME_LOOKUPS:
            return True
        for path in probed:
            found = reflecting_functions(self._files[path])
            if "" in found or entered & {function_probe(path, name) for name in found}:
                return True
        idle = set(map(function_of_test, self._map.tests)) - set(map(function_of_test, self._map.names(ran)))
        unprobed = (*self._map.reach.unprobed, *trace["read"])
        found = frozenset().union(*(reflecting_functions(self._files[path]) for path in unprobed))
        return not idle.issuperset(re.sub(r".*\.", "", name) for name in found)

    def _leaves_nothing(self, looks: Mapping[str, list[Any]], affected: int, ran: int) -> bool:
        """Whether state was looked at wherever today's run would, and no other test can see what had changed."""
        test_map = self._map
        left = {self._places[int(index)]: [*map(read_state, states)] for index, states in looks.items()}
        for index in members(affected):
            needs_look = not affected >> index + 1 & 1 and test_map.every & ~ran & after(index)
            if (needs_look and index not in left) or test_map.seeing(left.get(index, ())) & after(index) & ~affected:
                return False
        return True
