"""Records the state that outlives a test: under each name, the tests that change it and those that could see it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from types import CodeType
from typing import Any

from .heap import Heap, Sources, entries
from .mentions import Mentions
from .selection import EVERYTHING, FEW_TESTS
from .state import StateWatcher

# A small suite has its objects looked at after every test, however quick its tests are.
_FREE_LOOKS = 40


class SharedState:
    def __init__(self, heap: Heap, sources: Sources, items: Sequence[Any], modules: Iterable[CodeType]) -> None:
        self._heap, self._sources, self._items = heap, sources, items
        self._mentions = Mentions(heap, sources, items)
        for module in modules:
            self._mentions.add_probed(module)
        self._watcher = StateWatcher(heap, _FREE_LOOKS if len(items) <= _FREE_LOOKS else 0)
        self._readers: dict[str, int] = defaultdict(int)
        self._writers: dict[str, int] = defaultdict(int)
        self._unwatched = 0  # the tests since the objects were last looked at

    def add_test(
        self, index: int, fired: set[str], imported: Sequence[CodeType], fixtures: set[str], left: set[str]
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
        for name in left | self._watcher.changed_in_process() | ({f"{EVERYTHING}import"} if imported else set()):
            self._writers[name] |= bit
        self._unwatched |= bit
        if self._watcher.is_due() or index == len(self._items) - 1:
            # Any of these tests may have done it, if it could get at it.
            for name in self._watcher.changed_in_objects():
                self._writers[name] |= self._readers.get(name, 0) & self._unwatched or self._unwatched
            self._unwatched = 0

    def tables(self, stateful_fixtures: Collection[str], probed: Collection[str]) -> dict[str, Any]:
        rare: dict[int, set[str]] = defaultdict(set)
        for name, tests in self._writers.items():
            if tests.bit_count() <= FEW_TESTS and not name.startswith(EVERYTHING):
                rare[tests].add(name)
        # State that cannot be watched is taken to be changed by every test that can get at it.
        for name in self._heap.holders(map(id, self._heap.opaque)).union(stateful_fixtures) & self._readers.keys():
            self._writers[name] |= self._readers[name]
        return {
            "readers": {name: f"{tests:x}" for name, tests in self._readers.items()},
            "writers": {name: f"{tests:x}" for name, tests in self._writers.items()},
            # For what a few tests were seen to change, every name that could lead an answer to it.
            "leads": {f"{tests:x}": sorted(self._mentions.leading_to(names)) for tests, names in rare.items()},
            "test_names": sorted(self._test_names(probed) & self._writers.keys()),
        }

    def _test_names(self, probed: Collection[str]) -> set[str]:
        """The names that only test modules have. A test that looks through modules finds only those of its own."""
        names: dict[bool, set[str]] = {True: set(), False: set()}
        for space in self._heap.modules.values():
            path = self._sources.find(space["__file__"]) or ""
            names[path in probed or path.endswith("conftest.py")].update(name for name, _ in entries(space))
        return names[False] - names[True]
