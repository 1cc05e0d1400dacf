"""Chooses the tests that a change can affect, and those that must run before them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from statistics import median
from typing import Any

from .change import CodeChange
from .tables import EVERYTHING, Reach, Sharing, State, Unnamed, is_of_process, read_tests, write_tests

# Code that mentions one of these can get at anything.
REFLECTION = frozenset(("globals", "getmembers", "modules", "import_module", "__import__", "__subclasses__"))
# With these words, an answer can change a library that the project does not use, and that nothing watches.
_REACH_ANY_LIBRARY = REFLECTION | {"import", "exec", "eval"}
TRAP = "SystemError"  # what is raised to choose holes
# Where one failure is enough, so many quick tests go first, in so little time or so small a share of the suite's.
_FEW_TESTS = 8
_FEW_SECONDS = 0.02
_FEW_SHARE = 0.02
_LONG = 4  # times that


def members(tests: int) -> Iterator[int]:
    return (index for index, bit in enumerate(bin(tests)[:1:-1]) if bit == "1")


def after(index: int) -> int:
    return -1 << index + 1


def _after_first(tests: int) -> int:
    return after((tests & -tests).bit_length() - 1) if tests else 0


def _before_last(tests: int) -> int:
    return (1 << tests.bit_length() - 1) - 1 if tests else 0


@dataclass(frozen=True)
class Selection:
    affected: int  # may see the change
    chosen: int  # those, and the earlier tests that leave something for them


@dataclass(frozen=True)
class TestMap:
    __test__ = False

    tests: list[str]
    reach: Reach
    sharing: Sharing = field(default_factory=Sharing)
    needs: Mapping[int, int] = field(default_factory=dict)  # for some tests, the earlier ones that they need
    seconds: Sequence[float] = ()  # of each test
    # Whether `sharing` is known. If not, the map only tells what no test reaches, and all run or none does.
    is_watched: bool = False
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

    def affected_by(self, path: str, change: CodeChange) -> int:
        reaching = self.reach.reaching(path, change)
        # An import or a cache can keep a result where nothing sees it, as in a library's registry.
        if self.reach.needs_import(path, change) or self.reach.depends_on_order(change):
            return self.every
        return self.every if reaching and change.words & _REACH_ANY_LIBRARY else reaching

    def before_failure(self, tests: int, change: CodeChange) -> int:
        """Adds those that must run for a failure among these to count. The trap fails whatever the state."""
        return self.with_needs(tests) if TRAP in change.words else self.with_predecessors(tests)

    def select(self, reaching: int) -> Selection:
        affected = self._spread(reaching)
        # Watching the state can take longer than the tests that it would spare.
        later = self.every & _after_first(affected)
        edges = (affected ^ affected >> 1).bit_count()
        if edges * self.sharing.look_seconds > self._seconds_of(later & ~affected):
            affected |= later
        return Selection(affected, self.with_predecessors(affected))

    def first_try(self, reaching: int) -> int:
        """A few quick ones, spread evenly, where one failure is enough and all would take long. Otherwise none."""
        seconds, candidates = self.seconds, list(members(reaching & ~self.apart & ~sum(self.needs)))
        if not candidates or not self.take_long(reaching):
            return 0
        limit = max(self._allowance / _FEW_TESTS, median(seconds[each] for each in candidates))
        quick = [each for each in candidates if seconds[each] <= limit]
        step = int(min(len(quick) / _FEW_TESTS, sum(seconds[each] for each in quick) / self._allowance)) or 1
        return sum(1 << each for each in {*quick[::step], *quick[-1:]})

    def take_long(self, tests: int) -> bool:
        return tests.bit_count() > 1 and self._seconds_of(tests) > _LONG * self._allowance

    def with_needs(self, tests: int) -> int:
        """Adds those without which these were seen to fail on the intact code."""
        return _closed(tests, [(earlier, group) for group, earlier in self.needs.items()], _before_last)

    def with_predecessors(self, tests: int) -> int:
        """Adds those without which these could start from another state than in the whole suite.

        An answer can read what the original does not, so every test counts that changes what the source can get at.
        """
        return _closed(tests | self._writing_for_source & _before_last(tests), self._shared, _before_last)

    def seeing(self, changed: Iterable[State]) -> int:
        return reduce(or_, map(self._reading, changed), 0)

    def _spread(self, reaching: int) -> int:
        """Adds the later tests that may see what an affected one leaves behind."""
        pairs = [(readers, writers) for writers, readers in self._shared]
        return _closed(reaching | self.sharing.unwatched & _after_first(reaching), pairs, _after_first)

    def _seconds_of(self, tests: int) -> float:
        return float(sum(map(self.seconds.__getitem__, members(tests))))

    @cached_property
    def _allowance(self) -> float:
        return max(_FEW_SECONDS, _FEW_SHARE * self._seconds_of(self.every))

    @cached_property
    def _shared(self) -> set[tuple[int, int]]:
        """For each piece of state, the tests that change it and those that could see it."""
        seen = {(earlier, group) for group, earlier in self.needs.items()}
        return seen | {(writers, self._reading(state)) for state, writers in self.sharing.writers.items()}

    @cached_property
    def _writing_for_source(self) -> int:
        writers = self.sharing.writers
        return reduce(or_, (writers[each] for each in writers if not self._is_of_tests(each)), self.sharing.unwatched)

    def _reading(self, state: State) -> int:
        """The tests that name it, and those that might find it by looking through modules."""
        if is_of_process(state):
            return self.every
        readers = self.sharing.readers
        return readers.get(state, 0) | (0 if self._is_of_tests(state) else readers.get(EVERYTHING, 0))

    def _is_of_tests(self, state: State) -> bool:
        return not is_of_process(state) if isinstance(state, Unnamed) else state in self.sharing.test_names


def _closed(tests: int, pairs: Collection[tuple[int, int]], side: Callable[[int], int]) -> int:
    """Adds the first set of each pair, as far as it lies on that `side` of the tests that are in the second."""
    before = None
    while tests != before:
        before = tests
        for added, cause in pairs:
            tests |= added & side(cause & tests)
    return tests
