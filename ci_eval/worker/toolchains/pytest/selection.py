"""Chooses the tests that a change can affect, and those that must run before them. Pure, so the host uses it too.

A set of tests is an integer, with bit i for the test that pytest collects i-th.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .change import ChangeKind, CodeChange

EVERYTHING = "*"
# Code that mentions one of these can get at anything.
REFLECTION = frozenset(("globals", "getmembers", "modules", "import_module", "__import__", "__subclasses__"))


def members(tests: int) -> Iterator[int]:
    return (index for index, bit in enumerate(bin(tests)[:1:-1]) if bit == "1")


def after(index: int) -> int:
    return -1 << index + 1


class TestMap:
    """What the recorded run showed. `record.py` says what each part holds."""

    __test__ = False

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.tests: list[str] = data["tests"]
        self.every = (1 << len(self.tests)) - 1
        self.forkable: bool = data["forkable"]
        self.late: Mapping[str, Any] = data["late"]
        self._data = data
        self._at_import = frozenset(data["at_import"])
        self._writes = {int(index): frozenset(names) for index, names in data["writes"].items()}
        self._test_names = frozenset(data["test_names"])
        self._anywhere = int(data["anywhere"], 16)
        self._leads = {int(index): frozenset(names) for index, names in data["leads"].items()}
        self._readers: dict[frozenset[str], int] = {}

    def covers(self, path: str) -> bool:
        """False for a file that was loaded without probes, as test modules are."""
        return path not in self._data["unprobed"]

    def needs_import(self, path: str, change: CodeChange) -> bool:
        """Whether the change may alter what importing and collecting leave behind."""
        if path in self._data["read_at_import"]:
            return True
        return change.kind is ChangeKind.DEFINITION or not self._at_import.isdisjoint(change.probes)

    def reading_source(self, path: str) -> int:
        return self._lookup("sources", [path])

    def reaching(self, path: str, change: CodeChange) -> int:
        tests = self._lookup("reach", change.probes) | self.reading_source(path)
        if change.kind is not ChangeKind.SAME:
            tests |= self._anywhere
        if change.kind is ChangeKind.DEFINITION:
            tests |= self._lookup("imports", [path])
        return tests

    def reading(self, names: Iterable[str]) -> int:
        names = frozenset(names)
        if names not in self._readers:
            is_in_source = any(name[0] not in "#&" for name in names - self._test_names)
            reflective = self._lookup("readers", [EVERYTHING]) if is_in_source else 0
            self._readers[names] = self.every if EVERYTHING in names else self._lookup("readers", names) | reflective
        return self._readers[names]

    def spread(self, affected: int) -> int:
        """Adds the tests that may see what an affected one leaves behind."""
        for index in sorted(self._writes):
            if affected >> index & 1:
                affected |= self.reading(self._writes[index]) & after(index)
        return affected

    def with_predecessors(self, tests: int, words: frozenset[str]) -> int:
        """Adds the tests that leave something behind for these, or for an answer with these words in it."""
        for index in sorted(self._writes, reverse=True):
            leads = self._leads.get(index, frozenset())
            is_named = leads and not words.isdisjoint(leads | REFLECTION)
            readers = self.every if is_named else self.reading(self._writes[index]) | self.reading(leads)
            if readers & tests & after(index):
                tests |= 1 << index
        return tests

    def _lookup(self, table: str, keys: Iterable[str]) -> int:
        tests = 0
        for key in keys:
            tests |= int(self._data[table].get(key, "0"), 16)
        return tests
