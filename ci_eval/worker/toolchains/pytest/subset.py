"""Runs only the tests that a change can affect, and checks as it goes that no other test needs to run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .effects import EffectWatcher
from .heap import Sources, TooLarge
from .limits import TimeLimits
from .runner import PytestPlugin
from .selection import EVERYTHING, TestMap, after, members
from .state import StateWatcher


@dataclass(frozen=True)
class MappedSuite:
    sources: Sources
    test_map: TestMap
    limits: TimeLimits
    passing: Collection[str]


def run_subset(
    runner: PytestPlugin,
    items: list[Any],
    suite: MappedSuite,
    state: StateWatcher,
    affected: int,
    words: frozenset[str],
    fail_fast: bool,
) -> None:
    """Sends "chosen", and "more" if the run must be done again with these tests affected too.

    The tests keep their order. Any other could fail one that passes in the whole suite.
    """
    test_map = suite.test_map
    affected = test_map.spread(affected)
    chosen = test_map.with_predecessors(affected, words)
    runner.emit(chosen=f"{chosen:x}")
    effects = EffectWatcher(suite.sources)
    positions = members(chosen)

    def go_on(item: Any, passed: bool) -> bool:
        nonlocal affected
        index = next(positions)
        if fail_fast and not passed and runner.name(item) in suite.passing:
            return False
        later = test_map.every & after(index)
        is_affected, coming = affected >> index & 1, chosen & later
        # State is looked at only where an unaffected test comes next, or to tell its doing from an affected one's.
        if is_affected and (not later & ~affected or affected >> index + 1 & 1):
            return True
        if not is_affected and not coming & -coming & affected:
            return True
        try:
            written = state.changed() | ({EVERYTHING} if effects.take().left_files else set())
        except TooLarge:
            written = {EVERYTHING}
        if written and is_affected:
            # The answer may leave state behind where the original left none.
            affected = test_map.spread(affected | test_map.reading(written) & later)
            if test_map.with_predecessors(affected, words) & ~chosen:
                runner.emit(more=f"{affected:x}")
                return False
        return True

    runner.run_all([items[index] for index in members(chosen)], go_on)
