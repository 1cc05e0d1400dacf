"""Runs only the tests that a change can affect, and checks as it goes that no other test needs to run."""

from __future__ import annotations

import gc
import sys
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .effects import EffectWatcher
from .heap import Sources, TooLarge
from .limits import TimeLimits
from .runner import PytestPlugin
from .selection import Selection, TestMap, after, members
from .state import StateWatcher
from .tables import of_process, write_tests


@dataclass(frozen=True)
class MappedSuite:
    sources: Sources
    test_map: TestMap
    limits: TimeLimits
    passing: Collection[str]

    @classmethod
    def of(cls, paths: list[str], passing: Collection[str], data: dict[str, Any]) -> MappedSuite:
        return cls(Sources(paths), TestMap.from_json(data["map"]), TimeLimits(data["timings"]), frozenset(passing))


def run_subset(
    runner: PytestPlugin,
    items: list[Any],
    suite: MappedSuite,
    state: StateWatcher | None,
    selection: Selection,
    fail_fast: bool,
) -> None:
    """Sends "more" if the run must be done again with these tests affected too.

    The tests keep their order. Any other could fail one that passes in the whole suite.
    """
    test_map, affected, chosen = suite.test_map, selection.affected, selection.chosen
    left_out = test_map.every & ~chosen & ~test_map.apart
    effects = EffectWatcher(suite.sources) if affected and left_out else None
    positions = members(chosen)

    def go_on(item: Any, passed: bool) -> bool:
        index = next(positions)
        is_affected, coming = affected >> index & 1, chosen & after(index)
        if not passed and runner.name(item) in suite.passing:
            if fail_fast:
                return False
            if effects and not is_affected:
                runner.emit(more=write_tests(test_map.every))  # the answer has effects that the map does not explain
                return False
        if not effects or not state or not left_out & after(index):
            return True
        # State is looked at where an unaffected test comes next, and again to tell its doing from an affected one's.
        if not (not affected >> index + 1 & 1 if is_affected else coming & -coming & affected):
            return True
        try:
            changed = state.changed_in_process() | state.changed_in_objects() | effects.take().left
        except TooLarge:
            changed = {of_process("too many objects")}
        if is_affected and _garbage_complains():
            changed.add(of_process("garbage"))
        more = test_map.seeing(changed) & after(index) & ~affected if is_affected else 0
        if more:
            runner.emit(more=write_tests(more))
        return not more

    runner.run_all([items[index] for index in members(chosen)], go_on)


def _garbage_complains() -> bool:
    """As an open file does, which can fail whichever test is running when it is collected."""
    errors: list[object] = []
    hook, sys.unraisablehook = sys.unraisablehook, errors.append
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            gc.collect()
    finally:
        sys.unraisablehook = hook
    return bool(errors or caught)
