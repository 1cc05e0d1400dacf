"""Finds what depends on the order of the tests, from a run of the suite backwards."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from .selection import members

# The search for what tests need may take so many times the suite's time, and at least these seconds.
_SUITES = 2
_LEAST_SECONDS = 5


def merge_reach(forwards: Mapping[str, Any], backwards: Mapping[str, Any]) -> dict[str, Any]:
    """Both runs' tables as one. "by_order" has the probes that other tests fire when the order changes."""
    merged: dict[str, Any] = {"anywhere": _union(forwards["anywhere"], backwards["anywhere"])}
    for table in ("reach", "sources"):
        first, second = forwards[table], backwards[table]
        merged[table] = {key: _union(first.get(key, "0"), second.get(key, "0")) for key in {**first, **second}}
    differing = (key for key in merged["reach"] if forwards["reach"].get(key) != backwards["reach"].get(key))
    return {**merged, "by_order": sorted(differing)}


def find_needs(names: list[str], doubtful: int, passes: Callable[[int, int], bool], seconds: float) -> dict[int, int]:
    """For the doubtful tests of each module, the earlier tests that they need.

    `passes` runs its first argument on the intact code, and says whether the tests of its second pass.
    """
    modules: dict[str, int] = defaultdict(int)
    for index, name in enumerate(names):
        modules[name.partition("::")[0]] |= 1 << index
    deadline = time.monotonic() + max(_LEAST_SECONDS, _SUITES * seconds)
    needs = {}
    for module in (each for each in modules.values() if each & doubtful):
        group = module & doubtful
        earlier = (1 << group.bit_length()) - 1 & ~group
        smaller = [0, earlier & module]
        while earlier:
            tries = (each for each in (*smaller, *_halves(earlier)) if each != earlier and time.monotonic() < deadline)
            if (enough := next((each for each in tries if passes(each | group, group)), None)) is None:
                break
            earlier, smaller = enough, []
        # They may need one another.
        needs[group] = earlier | group
    return needs


def _halves(tests: int) -> tuple[int, ...]:
    """The later first, as a test most often needs its neighbour."""
    indexes = list(members(tests))
    first = tests & (1 << indexes[len(indexes) // 2]) - 1
    return (tests & ~first, first) if first else ()


def _union(first: str, second: str) -> str:
    return f"{int(first, 16) | int(second, 16):x}"
