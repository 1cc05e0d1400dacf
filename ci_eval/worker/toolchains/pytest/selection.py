"""Chooses the tests that a change can affect, and those that must run before them. Pure, so the host uses it too.

A set of tests is an integer, with bit i for the test that pytest collects i-th.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from .change import ChangeKind, CodeChange

# As a name that a test mentions, it can get at anything. At the start of one that is changed, any test could see it.
EVERYTHING = "*"
# Code that mentions one of these can get at anything.
REFLECTION = frozenset(("globals", "getmembers", "modules", "import_module", "__import__", "__subclasses__"))
# Tests that only might matter all run if they are so few, or take so little time or so small a share of the suite's.
FEW_TESTS = 8
_FEW_SECONDS = 0.02
_FEW_SHARE = 0.02
_LONG = 4  # times that


def members(tests: int) -> Iterator[int]:
    return (index for index, bit in enumerate(bin(tests)[:1:-1]) if bit == "1")


def after(index: int) -> int:
    return -1 << index + 1


def _after_first(tests: int) -> int:
    return after((tests & -tests).bit_length() - 1)


def _before_last(tests: int) -> int:
    return (1 << tests.bit_length() - 1) - 1


@dataclass(frozen=True)
class Selection:
    affected: int  # may see the change
    chosen: int  # those, the tests that they need, and a sample of those that could see what they leave


class TestMap:
    """What the recorded runs showed. `record.py`, `sharing.py` and `order.py` say what each part holds."""

    __test__ = False

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.tests: list[str] = data["tests"]
        self.every = (1 << len(self.tests)) - 1
        self.apart = int(data["apart"], 16)
        self.forkable: bool = data["forkable"]
        self.late: Mapping[str, Any] = data["late"]
        self._data = data
        self._needs = {int(tests, 16): int(earlier, 16) for tests, earlier in data["needs"].items()}

    def names(self, tests: int) -> list[str]:
        return [self.tests[index] for index in members(tests)]

    def covers(self, path: str) -> bool:
        """False for a file that was loaded without probes, as test modules are."""
        return path not in self._data["unprobed"]

    def needs_import(self, path: str, change: CodeChange) -> bool:
        """Whether the change may alter what importing and collecting leave behind."""
        if path in self._data["read_at_import"] or change.kind is ChangeKind.DEFINITION:
            return True
        return any(probe in self._data["at_import"] for probe in change.probes)

    def depends_on_order(self, change: CodeChange) -> bool:
        """Whether its result may be kept for tests that never run it, as behind a cache."""
        return any(probe in self._data["by_order"] for probe in change.probes)

    def reading_source(self, path: str) -> int:
        return self._lookup("sources", [path])

    def reaching(self, path: str, change: CodeChange) -> int:
        tests = self._lookup("reach", change.probes) | self.reading_source(path)
        return tests if change.kind is ChangeKind.SAME else tests | int(self._data["anywhere"], 16) | self.apart

    def select(self, reaching: int, words: frozenset[str]) -> Selection:
        """`words` are those of the answer, which may use state that the original does not."""
        if reaching == self.every:
            return Selection(reaching, reaching)
        affected, others = self._spread(reaching)
        return Selection(affected, self.with_predecessors(affected | self._sample(others & ~affected), words))

    def first_try(self, reaching: int) -> int:
        """A few quick ones, where one failure is enough and all would take long. Otherwise none."""
        return self._sample(reaching & ~self.apart) if self.take_long(reaching) else 0

    def take_long(self, tests: int) -> bool:
        return tests.bit_count() > 1 and self._seconds_of(tests) > _LONG * self._allowance

    def with_predecessors(self, tests: int, words: frozenset[str] = frozenset()) -> int:
        """Adds those that these were seen to need, and if they are few, those that leave something for them."""
        given, named = tests, (each for each, leads in self._leads if tests and not words.isdisjoint(leads))
        tests, _ = self._add_few(given, given, [each & _before_last(given) for each in named], FEW_TESTS)
        while True:
            before = tests
            for group, earlier in self._needs.items():
                tests |= earlier & _before_last(group & tests) if group & tests else 0
            pools = (writers & _before_last(readers & tests) for writers, readers in self._shared if readers & tests)
            tests, _ = self._add_few(given, tests, pools, 0)
            if tests == before:
                return tests

    def surprised(self, changed: Iterable[str], selection: Selection, since: int) -> tuple[int, int]:
        """The later tests that could see what an answer has changed, and the original did not.

        First those for what no test changes. Then, if they are few, those for what a few other tests change, as
        happens to anything that is made on first use.
        """
        writers, new, usual = self._data["writers"], 0, 0
        for name in changed:
            if name not in writers:
                new |= self._reading(name) | self._reflecting(name)
            elif not (others := int(writers[name], 16)) & selection.affected and others.bit_count() <= FEW_TESTS:
                usual |= self._reading(name)
        usual &= after(since) & ~selection.chosen
        return new & after(since), usual if usual.bit_count() <= FEW_TESTS else 0

    def _spread(self, reaching: int) -> tuple[int, int]:
        """Adds the tests that may see what an affected one leaves behind. Also gives those that were too many."""
        affected = reaching
        while True:
            before = affected
            for group, earlier in self._needs.items():
                affected |= group & _after_first(earlier & affected) if earlier & affected else 0
            pools = (readers & _after_first(each & affected) for each, readers in self._shared if each & affected)
            affected, others = self._add_few(reaching, affected, pools, FEW_TESTS)
            if affected == before:
                return affected, others

    def _add_few(self, given: int, tests: int, pools: Iterable[int], count: int) -> tuple[int, int]:
        """Adds whole pools, the smallest first, while the tests beyond `given` are quick or at most `count`.

        Also gives the rest.
        """
        rest = 0
        for pool in sorted({each & ~tests for each in pools} - {0}, key=lambda each: (each.bit_count(), each)):
            added = (tests | pool) & ~given
            if not rest and (added.bit_count() <= count or self._seconds_of(added) <= self._allowance):
                tests |= pool
            else:
                rest |= pool
        return tests, rest

    def _sample(self, tests: int) -> int:
        """Quick ones, spread evenly."""
        seconds, candidates = self._data["seconds"], list(members(tests & ~sum(self._needs)))
        if not candidates:
            return 0
        limit = max(self._allowance / FEW_TESTS, median(seconds[each] for each in candidates))
        quick = [each for each in candidates if seconds[each] <= limit]
        step = int(min(len(quick) / FEW_TESTS, sum(seconds[each] for each in quick) / self._allowance)) or 1
        return sum(1 << each for each in {*quick[::step], *quick[-1:]})

    def _seconds_of(self, tests: int) -> float:
        return float(sum(map(self._data["seconds"].__getitem__, members(tests))))

    @cached_property
    def _allowance(self) -> float:
        return max(_FEW_SECONDS, _FEW_SHARE * self._seconds_of(self.every))

    @cached_property
    def _shared(self) -> set[tuple[int, int]]:
        """For each piece of state, the tests that change it, with those that name it and those that might find it."""
        return {
            (int(writers, 16), readers)
            for name, writers in self._data["writers"].items()
            for readers in (self._reading(name), self._reflecting(name))
        }

    @cached_property
    def _leads(self) -> list[tuple[int, frozenset[str]]]:
        return [(int(tests, 16), REFLECTION.union(names)) for tests, names in self._data["leads"].items()]

    @cached_property
    def _test_names(self) -> frozenset[str]:
        return frozenset(self._data["test_names"])

    def _reading(self, name: str) -> int:
        return self.every if name.startswith(EVERYTHING) else self._lookup("readers", [name])

    def _reflecting(self, name: str) -> int:
        return 0 if name[0] in "#&" or name in self._test_names else self._lookup("readers", [EVERYTHING])

    def _lookup(self, table: str, keys: Iterable[str]) -> int:
        tests = 0
        for key in keys:
            tests |= int(self._data[table].get(key, "0"), 16)
        return tests
