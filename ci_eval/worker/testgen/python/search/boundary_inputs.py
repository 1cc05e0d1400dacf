"""Boundary inputs that are worked out from a good one, since chance would find them late or never."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from .api import Api
from .comparison_probes import ComparisonProbes
from .expressions import COLLECTIONS, Expr, from_value, literal, put, walk
from .kinds import conforms
from .scenario_runner import ScenarioRunner

_TRIES_PER_SITE = 2
_MAX_NUMBERS, _MAX_SITES = 3, 4


def emptied(base: Expr, api: Api, done: set[tuple[str, str]]) -> list[Expr]:
    """The last call with one argument empty or zero, once for each parameter.

    A function whose goals are all met gets no more inputs, though it may well crash on these.
    """
    call, found = base.args[-1], []
    for index, (name, argument) in enumerate(zip(call.names, call.args, strict=False)):
        is_scalar = argument.form == "literal" and type(argument.value) in (int, float, str, bytes)
        if (is_scalar or argument.form in COLLECTIONS) and (call.value, name) not in done:
            done.add((call.value, name))
            empty = literal(type(argument.value)()) if is_scalar else argument._replace(args=())
            parameter = api.entries[call.value].parameter(name)
            if not parameter or not parameter.declared or conforms(empty, parameter.declared):
                found.append(put(base, (len(base.args) - 1, index), empty))
    return found


def solve(base: Expr, probes: ComparisonProbes, runner: ScenarioRunner, tries: Counter[int]) -> list[Expr]:
    """Inputs that put a comparison on its boundary, such as 43207 for `grams * 2 + 7 == 86421`.

    It nudges each number of `base`, which was played last, and follows the two sides to where they meet.
    `tries` counts by comparison, and is updated.
    """
    numbers = [(path, each.value) for path, each in walk(base) if each.form == "literal"]
    numbers = [(path, value) for path, value in numbers if type(value) in (int, float)][:_MAX_NUMBERS]
    gaps = [(site, gap) for site, gap in probes.gaps().items() if abs(gap) > 1 and tries[site] < _TRIES_PER_SITE]
    gaps = gaps[:_MAX_SITES] if numbers else []
    tries.update(site for site, _ in gaps)
    solutions = []
    for path, value in numbers if gaps else ():
        moved = probes.gaps() if runner.play(put(base, path, literal(value + 1)), brief=True) else {}
        for site, gap in gaps:
            with suppress(ArithmeticError, ValueError):  # no slope, or no finite answer
                slope = moved.get(site, gap) - gap
                step = int(gap // slope) if type(value) is int else gap / slope
                if solution := from_value(value - step):
                    solutions.append(put(base, path, solution))
    return solutions
