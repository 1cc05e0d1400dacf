"""Records the state that outlives a test: under each name, the tests that change it and those that could see it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from types import CodeType
from typing import Any

from .heap import Heap, Sources, entries
from .mentions import Mentions
from .selection import FEW_TESTS
from .state import StateWatcher
from .tables import EVERYTHING, Sharing, State, is_of_process, of_process

# A small suite has its objects looked at after every test, however quick its tests are.
_FREE_LOOKS = 40


class SharedState:
    def __init__(self, heap: Heap, sources: Sources, items: Sequence[Any], modules: Iterable[CodeType]) -> None:
        self._heap, self._sources, self._items = heap, sources, items
        self._mentions = Mentions(heap, sources, items)
        for module in modules:
            self._mentions.add_probed(module)
        self._watcher = StateWatcher(heap, _FREE_LOOKS if len(items) <= _FREE_LOOKS else 0)
        self._readers: dict[State, int] = defaultdict(int)
        self._writers: dict[State, int] = defaultdict(int)
        self._unwatched = 0  # the tests since the objects were last looked at

    def add_test(
        self, index: int, fired: set[str], imported: Sequence[CodeType], fixtures: set[State], left: set[State]
    ) -> None:
        """Call this after each test, in order."""
        bit = 1 << index
        for module in imported:
            self._mentions.add_probed(module)
        names = self._mentions.of_test(index, fired) | fixtures
        if EVERYTHING in names:
            names.update(getattr(getattr(self._items[index], "module", None), "__dict__", ()))
        for name in names:
            self._readers[name] |= bit
        for name in left | self._watcher.changed_in_process() | ({of_process("import")} if imported else set()):
            self._writers[name] |= bit
        self._unwatched |= bit
        if self._watcher.is_due() or index == len(self._items) - 1:
            # Any of these tests may have done it, if it could get at it.
            for name in self._watcher.changed_in_objects():
                self._writers[name] |= self._readers.get(name, 0) & self._unwatched or self._unwatched
            self._unwatched = 0

    def tables(self, stateful_fixtures: Collection[State], probed: Collection[str]) -> Sharing:
        rare: dict[int, set[State]] = defaultdict(set)
        for name, tests in self._writers.items():
            if tests.bit_count() <= FEW_TESTS and not is_of_process(name):
                rare[tests].add(name)
        # State that cannot be watched is taken to be changed by every test that can get at it.
        for name in self._heap.holders(map(id, self._heap.opaque)).union(stateful_fixtures) & self._readers.keys():
            self._writers[name] |= self._readers[name]
        leads = {tests: self._mentions.leading_to(names) for tests, names in rare.items()}
        test_names = frozenset(name for name in self._test_names(probed) if name in self._writers)
        return Sharing(self._readers, self._writers, leads, test_names)

    def _test_names(self, probed: Collection[str]) -> set[str]:
        """The names that only test modules have. A test that looks through modules finds only those of its own."""
        names: dict[bool, set[str]] = {True: set(), False: set()}
        for space in self._heap.modules.values():
            path = self._sources.find(space["__file__"]) or ""
            names[path in probed or path.endswith("conftest.py")].update(name for name, _ in entries(space))
        return names[False] - names[True]
