"""Chooses the tests that a change can affect, and those that must run before them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any

from .tables import EVERYTHING, Reach, Sharing, State, Unnamed, is_of_process, read_tests, write_tests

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


@dataclass(frozen=True)
class TestMap:
    __test__ = False

    tests: list[str]
    reach: Reach
    sharing: Sharing = field(default_factory=Sharing)
    needs: Mapping[int, int] = field(default_factory=dict)  # for some tests, the earlier ones that they need
    seconds: Sequence[float] = ()  # of each test
    forkable: bool = False
    # What tests leave to the standard library on first use: modules, and patterns with their flags.
    late_modules: Sequence[str] = ()
    late_patterns: Sequence[tuple[str, int]] = ()

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "reach": self.reach.to_json(),
            "sharing": self.sharing.to_json(),
            "needs": {write_tests(group): write_tests(earlier) for group, earlier in self.needs.items()},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> TestMap:
        needs = {read_tests(group): read_tests(earlier) for group, earlier in data["needs"].items()}
        reach, sharing = Reach.from_json(data["reach"]), Sharing.from_json(data["sharing"])
        return cls(**{**data, "reach": reach, "sharing": sharing, "needs": needs})

    @property
    def every(self) -> int:
        return (1 << len(self.tests)) - 1

    @property
    def apart(self) -> int:
        return self.reach.apart

    def names(self, tests: int) -> list[str]:
        return [self.tests[index] for index in members(tests)]

    def among(self, names: Collection[str]) -> int:
        return sum(1 << index for index, name in enumerate(self.tests) if name in names)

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
            for group, earlier in self.needs.items():
                tests |= earlier & _before_last(group & tests) if group & tests else 0
            pools = (writers & _before_last(readers & tests) for writers, readers in self._shared if readers & tests)
            tests, _ = self._add_few(given, tests, pools, 0)
            if tests == before:
                return tests

    def surprised(self, changed: Iterable[State], selection: Selection, since: int) -> tuple[int, int]:
        """The later tests that could see what an answer has changed, and the original did not.

        First those for what no test changes. Then, if they are few, those for what a few other tests change, as
        happens to anything that is made on first use.
        """
        writers, new, usual = self.sharing.writers, 0, 0
        for name in changed:
            if name not in writers:
                new |= self._reading(name) | self._reflecting(name)
            elif not (others := writers[name]) & selection.affected and others.bit_count() <= FEW_TESTS:
                usual |= self._reading(name)
        usual &= after(since) & ~selection.chosen
        return new & after(since), usual if usual.bit_count() <= FEW_TESTS else 0

    def _spread(self, reaching: int) -> tuple[int, int]:
        """Adds the tests that may see what an affected one leaves behind. Also gives those that were too many."""
        affected = reaching
        while True:
            before = affected
            for group, earlier in self.needs.items():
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
        seconds, candidates = self.seconds, list(members(tests & ~sum(self.needs)))
        if not candidates:
            return 0
        limit = max(self._allowance / FEW_TESTS, median(seconds[each] for each in candidates))
        quick = [each for each in candidates if seconds[each] <= limit]
        step = int(min(len(quick) / FEW_TESTS, sum(seconds[each] for each in quick) / self._allowance)) or 1
        return sum(1 << each for each in {*quick[::step], *quick[-1:]})

    def _seconds_of(self, tests: int) -> float:
        return float(sum(map(self.seconds.__getitem__, members(tests))))

    @cached_property
    def _allowance(self) -> float:
        return max(_FEW_SECONDS, _FEW_SHARE * self._seconds_of(self.every))

    @cached_property
    def _shared(self) -> set[tuple[int, int]]:
        """For each piece of state, the tests that change it, with those that name it and those that might find it."""
        return {
            (writers, readers)
            for name, writers in self.sharing.writers.items()
            for readers in (self._reading(name), self._reflecting(name))
        }

    @cached_property
    def _leads(self) -> list[tuple[int, frozenset[str]]]:
        return [(tests, REFLECTION | names) for tests, names in self.sharing.leads.items()]

    def _reading(self, state: State) -> int:
        return self.every if is_of_process(state) else self.sharing.readers.get(state, 0)

    def _reflecting(self, state: State) -> int:
        """The tests that might find it by looking through modules."""
        is_hidden = not is_of_process(state) if isinstance(state, Unnamed) else state in self.sharing.test_names
        return 0 if is_hidden else self.sharing.readers.get(EVERYTHING, 0)
