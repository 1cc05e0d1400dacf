"""Steady names for tests whose ids differ from run to run, as those do that hold the time or an address."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Collection, Iterable

# A variable, as that reaches forks and new interpreters alike.
_VARIABLE = "CI_EVAL_NUMBERED_TESTS"


def find_unsteady(first: Collection[str], second: Collection[str]) -> list[str]:
    """The test functions that have such ids, from two runs. Those with today's date will differ tomorrow."""
    today = time.strftime("%Y-%m-%d")
    names = {*first} ^ {*second} | {name for name in first if today in name}
    return sorted({name.partition("[")[0] for name in names if "[" in name})


def number_cases_of(functions: list[str]) -> None:
    os.environ[_VARIABLE] = json.dumps(functions)


def steady_names(names: Iterable[str]) -> list[str]:
    """The cases of the functions given to `number_cases_of` go by their places."""
    functions = frozenset(json.loads(os.environ.get(_VARIABLE, "[]")))
    seen: Counter[str] = Counter()
    steady = []
    for name in names:
        function = name.partition("[")[0]
        seen[function] += 1
        steady.append(f"{function}[#{seen[function]}]" if function in functions else name)
    return steady
