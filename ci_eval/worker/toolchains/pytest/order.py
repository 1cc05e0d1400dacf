"""Finds the earlier tests that are needed by those that fail when the suite runs backwards."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable

from .selection import members

# The search for what tests need may take so many times the suite's time, and at least these seconds.
_SUITES = 2
_LEAST_SECONDS = 5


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
