"""Finds the number that puts a comparison on its boundary, such as 43207 for `grams * 2 + 7 == 86421`.

It nudges each number of an input, sees how far the two sides move, and follows that line to where they meet.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from .expressions import Expr, from_value, literal, put, walk
from .probes import Probes
from .trials import Lab

_TRIES_PER_SITE = 2
_MAX_NUMBERS, _MAX_SITES = 3, 4


def solve(base: Expr, probes: Probes, lab: Lab, tries: Counter[int]) -> list[Expr]:
    """`base` must be what was played last. `tries` counts by comparison, and is updated."""
    numbers = [(path, each.value) for path, each in walk(base) if each.form == "literal"]
    numbers = [(path, value) for path, value in numbers if type(value) in (int, float)][:_MAX_NUMBERS]
    gaps = [(site, gap) for site, gap in probes.gaps().items() if abs(gap) > 1 and tries[site] < _TRIES_PER_SITE]
    gaps = gaps[:_MAX_SITES] if numbers else []
    tries.update(site for site, _ in gaps)
    solutions = []
    for path, value in numbers if gaps else ():
        moved = probes.gaps() if lab.play(put(base, path, literal(value + 1)), brief=True) else {}
        for site, gap in gaps:
            with suppress(ArithmeticError, ValueError):  # no slope, or no finite answer
                slope = moved.get(site, gap) - gap
                step = int(gap // slope) if type(value) is int else gap / slope
                if solution := from_value(value - step):
                    solutions.append(put(base, path, solution))
    return solutions
