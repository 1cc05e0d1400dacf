"""Records the state that outlives a test: under each name, the tests that change it and those that could see it."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from statistics import median
from types import CodeType
from typing import Any

from .heap import Heap, Sources, entries
from .libraries import library_objects
from .mentions import LIBRARY, Mentions
from .state import StateWatcher
from .tables import EVERYTHING, Sharing, State, of_process

# Looks at the objects may take these seconds, and so many times the tests' own. Later tests then run for every answer.
_LOOKING_SECONDS = 30
_LOOKING_SUITES = 3


class SharedState:
    def __init__(self, heap: Heap, sources: Sources, items: Sequence[Any], modules: Iterable[CodeType]) -> None:
        self._heap, self._sources, self._items = heap, sources, items
        self._mentions = Mentions(heap, sources, items)
        for module in modules:
            self._mentions.add_probed(module)
        self._watcher = StateWatcher(heap)
        self._readers: dict[State, int] = defaultdict(int)
        self._writers: dict[State, int] = defaultdict(int)
        self._unwatched = 0
        self._began = time.perf_counter()
        self._looks: list[float] = []  # their seconds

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
        began, looking = time.perf_counter(), sum(self._looks)
        if self._unwatched or looking > _LOOKING_SECONDS + _LOOKING_SUITES * (began - self._began - looking):
            self._unwatched |= bit
            return
        for name in self._watcher.changed_in_objects():
            self._writers[name] |= bit
        self._looks.append(time.perf_counter() - began)

    def tables(self, stateful_fixtures: Collection[State], probed: Collection[str]) -> Sharing:
        heap, readers, unwatched = self._heap, self._readers, self._unwatched
        test_names = self._test_names(probed)
        # State that cannot be watched is taken to be changed by every test that can get at it.
        for name in heap.holders(map(id, heap.opaque)).union(stateful_fixtures) & readers.keys():
            self._writers[name] |= readers[name]
        # If the source can get at it, an answer can also change it from any other test.
        hidden: set[State] = {
            name for name in heap.holders(map(id, heap.opaque)) if isinstance(name, str) and name not in test_names
        }
        libraries = library_objects(heap)
        if self._mentions.source_imports_library or heap.holders(libraries) & self._names_in(probed.__contains__):
            hidden |= {LIBRARY, *heap.holders(libraries)}
        for name in (*hidden, EVERYTHING) if hidden else ():
            unwatched |= readers.get(name, 0)
        return Sharing(readers, self._writers, frozenset(test_names & readers.keys()), unwatched, median(self._looks))

    def _test_names(self, probed: Collection[str]) -> set[str]:
        """The names that only test modules have. A test that looks through modules finds only those of its own."""
        every = self._names_in(lambda path: True)
        return every - self._names_in(lambda path: path in probed or path.endswith("conftest.py"))

    def _names_in(self, is_wanted: Callable[[str], bool]) -> set[str]:
        spaces = (each for each in self._heap.modules.values() if is_wanted(self._sources.find(each["__file__"]) or ""))
        return {name for space in spaces for name, _ in entries(space)}
