"""Runs only the tests that a change can affect, and checks as it goes that no other test needs to run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .effects import EffectWatcher
from .heap import Sources, TooLarge
from .limits import Limits
from .runner import Runner
from .selection import EVERYTHING, TestMap, after, members
from .state import StateWatcher


@dataclass(frozen=True)
class Suite:
    sources: Sources
    test_map: TestMap
    limits: Limits
    passing: Collection[str]


def run_subset(
    runner: Runner,
    items: list[Any],
    suite: Suite,
    state: StateWatcher,
    affected: int,
    *,
    fail_fast: bool,
    in_order: bool,
) -> None:
    """Sends "chosen", and "more" if the run must be done again with these tests affected too."""
    test_map = suite.test_map
    affected = test_map.spread(affected)
    chosen = test_map.with_predecessors(affected)
    order = list(members(chosen))
    if fail_fast and not in_order and not test_map.depends_on_order(chosen):
        in_order = False
        order.sort(key=lambda index: (not affected >> index & 1, suite.limits.usual(test_map.tests[index])))
    else:
        in_order = True
    runner.emit(chosen=f"{chosen:x}")
    effects = EffectWatcher(suite.sources)
    positions = iter(order)
    remaining = chosen

    def go_on(item: Any, passed: bool) -> bool:
        nonlocal affected, remaining
        index = next(positions)
        remaining &= ~(1 << index)
        if fail_fast and not passed and runner.name(item) in suite.passing:
            return False
        later = test_map.every & after(index)
        if in_order and not later & ~affected:
            return True
        try:
            written = state.changed() | ({EVERYTHING} if effects.take().left_files else set())
        except TooLarge:
            written = {EVERYTHING}
        if not written or (in_order and not affected >> index & 1):
            return True
        # The answer may leave state behind where the original left none.
        readers = test_map.reading(written)
        affected = test_map.spread(affected | readers & later)
        is_out_of_turn = not in_order and readers & (remaining & ~later | chosen & ~remaining & later)
        if is_out_of_turn or test_map.with_predecessors(affected) & ~chosen:
            runner.emit(more=f"{affected:x}")
            return False
        return True

    runner.run_all([items[index] for index in order], go_on)
