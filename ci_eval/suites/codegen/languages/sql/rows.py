"""Compares a query's rows with those that are expected."""

from __future__ import annotations

import bisect
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ci_eval.suites.codegen.cases import Tie
from ci_eval.suites.codegen.difference import Difference, JsonComparer

Rows = list[list[Any]]

# Rounding shows as a long tail of digits. A number with no more than these is what its author meant.
_MEANT_DIGITS = 13
_RELATIVE_ROUNDING, _MAX_ROUNDING, _ROUNDING_NEAR_ZERO = 1e-9, 1e-4, 1e-10
# For an answer with many columns that are much alike.
_MAX_COLUMN_ORDERS, _MAX_STEPS = 120, 10_000


@dataclass(frozen=True, kw_only=True)
class RowRules:
    is_ordered: bool
    any_columns: bool = False
    counts_repeats: bool = True
    forgives_rounding: bool = True


def compare(comparer: JsonComparer, expected: Rows, actual: Rows, ties: Sequence[Tie], rules: RowRules) -> Difference:
    choices = [row for tie in ties for row in tie.choices]
    form = _Forms([*expected, *choices] if rules.forgives_rounding else [])
    expected, actual, choices = form.of(expected), form.of(actual), form.of(choices)
    ties = [replace(tie, choices=tuple(form.of(tie.choices))) for tie in ties]
    if not rules.counts_repeats:
        expected, actual = (list({comparer.key(row): row for row in each}.values()) for each in (expected, actual))
    comparer = replace(comparer, unordered_rows=not rules.is_ordered)
    found = None
    for arranged in _column_orders(comparer, [*expected, *choices], actual) if rules.any_columns else [actual]:
        tried = comparer.compare(_nearest(comparer, expected, arranged, ties, rules.is_ordered), arranged)
        found = tried if found is None or tried.matched > found.matched or not tried.count else found
        if not found.count or len(expected) != len(actual):
            break
    found = found or comparer.compare(expected, actual)
    return replace(found, places=[re.sub(r"^\$[^:]*", _as_cell, place) for place in found.places])


class _Forms:
    """Gives one form to numbers that differ only by rounding, and to truth values, which SQLite has as 0 and 1."""

    def __init__(self, rows: Rows) -> None:
        # Those with no tail come first, so that two that were both meant never become one.
        numbers = sorted(set(_numbers(rows)))
        self._known = [number for number in numbers if not _has_tail(number)]
        for number in filter(_has_tail, numbers):
            if self._near(number) is None:
                bisect.insort(self._known, number)

    def of(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(self.of, value))
        if isinstance(value, dict):
            return {key: self.of(each) for key, each in value.items()}
        if isinstance(value, bool):
            return int(value)
        return near if isinstance(value, int | float) and (near := self._near(value)) is not None else value

    def _near(self, number: float) -> float | None:
        place = bisect.bisect_left(self._known, number)
        neighbours = sorted(self._known[max(place - 1, 0) : place + 1], key=lambda each: abs(each - number))
        return next((each for each in neighbours if _differ_by_rounding(each, number)), None)


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield value


def _has_tail(number: float) -> bool:
    is_exact = isinstance(number, int) or (number.is_integer() and abs(number) <= 2**53)
    return not is_exact and float(f"{number:.{_MEANT_DIGITS}g}") != number


def _differ_by_rounding(one: float, other: float) -> bool:
    if one == other or not (_has_tail(one) or _has_tail(other)):
        return one == other
    size = max(abs(one), abs(other))
    allowed = max(min(_RELATIVE_ROUNDING * size, _MAX_ROUNDING), 4 * math.ulp(size))
    return abs(one - other) <= (allowed if one and other else _ROUNDING_NEAR_ZERO)


def _nearest(comparer: JsonComparer, expected: Rows, actual: Rows, ties: Sequence[Tie], is_ordered: bool) -> Rows:
    """Of the results that the reference could as well have given, the one most like the answer's."""
    nearest, spare = list(expected), actual
    if not is_ordered and (ties := [tie for tie in ties if tie.choices]):
        fixed = [row for at, row in enumerate(expected) if not any(tie.start <= at < tie.stop for tie in ties)]
        spare = _without(actual, comparer.equal_items(fixed, actual).values())
    for tie in ties:
        own, given = expected[tie.start : tie.stop], actual[tie.start : tie.stop] if is_ordered else spare
        allowed = [*own, *_without(tie.choices, comparer.equal_items(own, list(tie.choices)).values())]
        partners = dict(islice(comparer.equal_items(allowed, given).items(), len(own)))
        taken = {at: allowed[index] for index, at in partners.items()}
        others = iter(_without(allowed, partners))
        places = range(len(own)) if is_ordered else [*taken, *[-1] * (len(own) - len(taken))]
        nearest[tie.start : tie.stop] = [taken[at] if at in taken else next(others) for at in places]
        spare = _without(spare, taken) if not is_ordered else spare
    return nearest


def _without(rows: Sequence[list[Any]], places: Iterable[int]) -> Rows:
    left_out = set(places)
    return [row for at, row in enumerate(rows) if at not in left_out]


def _column_orders(comparer: JsonComparer, allowed: Rows, actual: Rows) -> Iterator[Rows]:
    """The answer's rows, with their columns in each order that could be the expected one."""
    if not allowed or not actual or any(len(row) != len(actual[0]) for row in allowed):
        return
    wanted, given = ([tuple(map(comparer.key, each)) for each in zip(*rows, strict=True)] for rows in (allowed, actual))
    # With a tolerance, or in a wrong answer, some columns equal none that is expected. Those may stand anywhere.
    unplaced = {at for at, column in enumerate(given) if not any(set(column) <= set(each) for each in wanted)}
    steps = iter(range(_MAX_STEPS))

    def fits(order: tuple[int, ...]) -> bool:
        placed = [(wanted[place], given[at]) for place, at in enumerate(order) if at not in unplaced]
        may_have, has = (Counter(zip(*(each[side] for each in placed), strict=True)) for side in (0, 1))
        return has <= may_have

    def orders(chosen: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        if len(chosen) == len(given):
            yield chosen
        # Of columns that are alike, one will do.
        free = {given[at]: at for at in reversed(range(len(given))) if at not in chosen}.values()
        for at, _ in zip(sorted(free, key=lambda at: (at in unplaced, at)), steps, strict=False):
            if fits((*chosen, at)):
                yield from orders((*chosen, at))

    for order in islice(orders(()), _MAX_COLUMN_ORDERS):
        yield [[row[at] for at in order] for row in actual]


def _as_cell(path: re.Match[str]) -> str:
    steps = zip(("row", "column"), re.findall(r"\d+", path[0]), strict=False)
    return ", ".join(f"{name} {int(index) + 1}" for name, index in steps) or "the rows"
