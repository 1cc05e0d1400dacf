"""Compares two JSON values, and names the paths at which they differ."""

from __future__ import annotations

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ci_eval.config.strict_json import show

_SHOWN = 5
# Past this many comparisons, the unequal items of unordered lists are paired in order and not by similarity.
_MAX_CANDIDATES = 10_000


@dataclass
class Difference:
    """A field is a scalar, or an empty list or object. One that should not be there counts like one that is wrong."""

    matched: int = 0
    fields: int = 0
    count: int = 0
    places: list[str] = field(default_factory=list)  # the first few

    def add(self, other: Difference) -> None:
        self.matched += other.matched
        self.fields += other.fields
        self.count += other.count
        self.places += other.places[: _SHOWN - len(self.places)]

    def __str__(self) -> str:
        more = self.count - len(self.places)
        return "; ".join(self.places) + (f"; and {more:,} more" if more else "")


@dataclass(frozen=True)
class JsonComparer:
    """`true` is not 1 and "1" is not 1, but 1.0 is. The order of an object's keys never matters."""

    tolerance: float = 0
    relative_tolerance: float = 0
    unordered: bool = False
    unordered_rows: bool = False  # the outermost list alone

    def compare(self, expected: Any, actual: Any, path: str = "$") -> Difference:
        if expected and isinstance(expected, dict) and isinstance(actual, dict):
            return self._objects(expected, actual, path)
        if expected and isinstance(expected, list) and isinstance(actual, list):
            return self._lists(expected, actual, path)
        if self._same(expected, actual):
            return Difference(1, 1)
        want, got = _contrast(expected, actual)
        return _wrong(expected, f"{path}: expected {want}, got {got}")

    def _objects(self, expected: dict[str, Any], actual: dict[str, Any], path: str) -> Difference:
        total = Difference()
        for key in expected | actual:
            inner = f"{path}.{key}" if key.isidentifier() and len(key) < 80 else f"{path}[{show(key)}]"
            if key not in actual:
                total.add(_missing(expected[key], inner))
            elif key not in expected:
                total.add(_unexpected(actual[key], inner))
            else:
                total.add(self.compare(expected[key], actual[key], inner))
        return total

    def _lists(self, expected: list[Any], actual: list[Any], path: str) -> Difference:
        is_unordered = self.unordered or (self.unordered_rows and path == "$")
        partners = self.equal_items(expected, actual) if is_unordered else {}
        taken = set(partners.values())
        spare = dict.fromkeys(index for index in range(len(actual)) if index not in taken)
        by_similarity = is_unordered and (len(expected) - len(partners)) * len(spare) <= _MAX_CANDIDATES
        total = Difference()
        for index, item in enumerate(expected):
            inner = f"{path}[{index}]"
            if index in partners:
                total.add(Difference(size := _fields(item), size))
            elif not spare:
                total.add(_missing(item, inner))
            else:
                candidates = spare if by_similarity else [next(iter(spare))]
                tried = {other: self.compare(item, actual[other], inner) for other in candidates}
                best = max(tried, key=lambda other: tried[other].matched)
                total.add(tried[best])
                del spare[best]
        for index in spare:
            total.add(_unexpected(actual[index], f"{path}[{index}]"))
        return total

    def equal_items(self, expected: list[Any], actual: list[Any]) -> dict[int, int]:
        """As many pairs of equal items as there can be, as indexes of `expected` to those of `actual`."""
        waiting = defaultdict(list)
        for index in reversed(range(len(actual))):
            waiting[self.key(actual[index])].append(index)
        partners = {index: same.pop() for index, item in enumerate(expected) if (same := waiting[self.key(item)])}
        if self.tolerance or self.relative_tolerance:
            owners = {other: index for index, other in partners.items()}
            for index in range(len(expected)):
                if index not in partners:
                    self._augment(index, expected, actual[: len(expected) + _MAX_CANDIDATES], partners, owners)
        return partners

    def _augment(
        self, start: int, expected: list[Any], actual: list[Any], partners: dict[int, int], owners: dict[int, int]
    ) -> None:
        """Closeness is not transitive, so finding a partner for one item may mean moving others along."""
        reached_from: dict[int, int] = {}
        queue = [start]
        for index in queue:
            for other in sorted(range(len(actual)), key=owners.__contains__):
                if other in reached_from or not self._same(expected[index], actual[other]):
                    continue
                reached_from[other] = index
                if other in owners:
                    queue.append(owners[other])
                    continue
                free: int | None = other
                while free is not None:
                    owner = owners[free] = reached_from[free]
                    partners[owner], free = free, partners.get(owner)
                return

    def _same(self, expected: Any, actual: Any) -> bool:
        if _is_number(expected) and _is_number(actual):
            if expected == actual:
                return True
            # As written, so that 1.1 is within 0.1 of 1.0.
            want, got, absolute, relative = (
                Decimal(str(each)) for each in (expected, actual, self.tolerance, self.relative_tolerance)
            )
            return bool(absolute or relative) and abs(want - got) <= max(absolute, relative * abs(want))
        if type(expected) is not type(actual):
            return False
        if isinstance(expected, dict):
            return expected.keys() == actual.keys() and all(self._same(expected[key], actual[key]) for key in expected)
        if not isinstance(expected, list):
            return bool(expected == actual)
        if len(expected) != len(actual):
            return False
        if self.unordered:
            return len(self.equal_items(expected, actual)) == len(expected)
        return all(map(self._same, expected, actual))

    def key(self, value: Any) -> Hashable:
        """Equal for values that are the same with no tolerance."""
        if isinstance(value, dict):
            return frozenset((key, self.key(each)) for key, each in value.items())
        if isinstance(value, list):
            items = tuple(map(self.key, value))
            return "list", frozenset(Counter(items).items()) if self.unordered else items
        return value if _is_number(value) else json.dumps(value)


def _contrast(expected: Any, actual: Any) -> tuple[str, str]:
    """Two texts are shown from near where they part, and with escapes if they look alike."""
    if not (isinstance(expected, str) and isinstance(actual, str)):
        return show(expected), show(actual)
    look_alike = unicodedata.normalize("NFKC", expected) == unicodedata.normalize("NFKC", actual)
    parting = next((at for at, each in enumerate(expected) if actual[at : at + 1] != each), len(expected))
    start = max(0, parting - 30)
    want, got = (("…" if start else "") + text[start:] for text in (expected, actual))
    return (json.dumps(want[:60]), json.dumps(got[:60])) if look_alike else (show(want), show(got))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _fields(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(map(_fields, inner)) or 1


def _wrong(value: Any, place: str) -> Difference:
    return Difference(0, _fields(value), 1, [place])


def _missing(value: Any, path: str) -> Difference:
    return _wrong(value, f"{path}: missing, expected {show(value)}")


def _unexpected(value: Any, path: str) -> Difference:
    return _wrong(value, f"{path}: unexpected {show(value)}")
