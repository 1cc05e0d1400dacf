"""Runs only the tests that a change can affect, and checks as it goes that no other test needs to run."""

from __future__ import annotations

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

FREE_LOOKS = 2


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
    since: int | None = None  # the first affected test after the last look at the state

    doubtful = 0

    def go_on(item: Any, passed: bool) -> bool:
        nonlocal since, doubtful
        index = next(positions)
        is_affected, coming = affected >> index & 1, chosen & after(index)
        if not passed and runner.name(item) in suite.passing:
            if fail_fast:
                return False
            if effects and not is_affected:
                runner.emit(more=write_tests(test_map.every))  # the answer has effects that the map does not explain
                return False
        since = index if since is None and is_affected else since
        if not effects or not state or (since is not None and not left_out & after(since)):
            return True
        # State is looked at where an unaffected test comes next, or to tell its doing from an affected one's.
        is_turn = not affected >> index + 1 & 1 if is_affected else coming & -coming & affected
        if not (is_turn and state.is_due()) and (since is None or coming & affected):
            return True
        try:
            changed = state.changed_in_process() | state.changed_in_objects() | effects.take().left
        except TooLarge:
            changed = {of_process("too many objects")}
        more, few = (0, 0) if since is None else test_map.surprised(changed, selection, since)
        since, doubtful = None, doubtful | few & left_out
        if more & left_out:
            runner.emit(more=write_tests(more))
        return not more & left_out

    # These go last, out of their order, which is cheaper than to start again. So only a pass counts.
    def still_passes(item: Any, passed: bool) -> bool:
        if not passed and runner.name(item) in suite.passing:
            runner.emit(more=write_tests(doubtful))
            return False
        return True

    if runner.run_all([items[index] for index in members(chosen)], go_on):
        runner.run_all([items[index] for index in members(doubtful)], still_passes)
