"""Runs the intact suite with probes and watchers, and makes the map by which tests are chosen."""

from __future__ import annotations

import linecache
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from importlib.machinery import SourceFileLoader
from types import CodeType, GeneratorType, SimpleNamespace
from typing import Any

import pytest

from . import probes
from .effects import EffectWatcher
from .forks import ForkLog
from .heap import Heap, Sources, TooLarge, entries
from .mentions import Mentions, roots_of
from .preload import compiled_patterns, standard_modules
from .runner import PytestPlugin
from .selection import EVERYTHING
from .state import StateWatcher

_TABLES = ("reach", "readers", "sources", "imports")
_IMMUTABLE = (type(None), bool, int, float, bytes)


class ReachRecorder:
    """Also a pytest plugin, to see the fixtures that tests share. The name of such a fixture begins with "&"."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._fired = probes.install(SimpleNamespace())
        self._effects = EffectWatcher(sources)
        self._forks = ForkLog(self._effects)
        self._codes: list[CodeType] = []
        self._probed: set[str] = set()
        self._imported: set[str] = set()
        self._descriptors = 0
        self._index = 0
        self._shared_seconds = 0.0
        self._first_users: dict[str, int] = {}
        self._stateful: set[str] = set()
        self._finished: set[str] = set()
        self._used: set[str] = set()
        self._writes: dict[int, set[str]] = defaultdict(set)
        self._probe_imports()

    def drive(self, runner: PytestPlugin, items: list[Any]) -> None:
        runner.logs_left = 0  # a traceback reads the source
        at_import, effects = set(self._fired), self._effects.take()
        # A fork has none of its parent's threads, and shares its open files.
        forkable = threading.active_count() == 1 and _count_descriptors() <= self._descriptors
        # A fork that imports the project anew can find these ready.
        libraries = standard_modules(self._sources)
        if any("python" in command or "os.fork" in command for command in effects.commands):
            return runner.emit(unmapped="importing the tests starts another Python process")
        try:
            heap = Heap(self._sources, roots_of(items))
            for each in heap.opaque:  # a generator's body has not begun when it is made
                at_import.update(probes.probes_in(each.gi_code) if type(each) is GeneratorType else ())
            tables = self._watch_tests(runner, items, heap)
        except TooLarge:
            return runner.emit(unmapped="its modules hold too many objects to watch")
        # A test that looks at `sys.modules` could tell that an import came early.
        late = [] if "modules" in tables["readers"] else standard_modules(self._sources)
        return runner.emit(
            map={
                **tables,
                "late": {"modules": [name for name in late if name not in libraries], "patterns": compiled_patterns()},
                "tests": [runner.name(item) for item in items],
                "forkable": forkable,
                "test_names": sorted(self._test_names(heap)),
                "at_import": sorted(at_import),  # the probes that fired before any test
                "read_at_import": sorted(effects.read),
            },
            probed=sorted(self._probed),
            shared=self._shared_seconds,
            libraries=libraries,
        )

    def _watch_tests(self, runner: PytestPlugin, items: list[Any], heap: Heap) -> dict[str, Any]:
        mentions = Mentions(heap, self._sources, items)
        state = StateWatcher(heap)
        # The tests that fire each probe, mention each name, read each file's text and are the first to import it.
        tables: dict[str, dict[str, int]] = {name: defaultdict(int) for name in _TABLES}
        anywhere = 0
        changes: dict[int, frozenset[str]] = {}
        unseen = heap.holders(map(id, heap.opaque))
        for index, (item, following) in enumerate(zip(items, [*items[1:], None], strict=False)):
            self._index, modules, opaque = index, len(sys.modules), len(heap.opaque)
            self._fired.clear()
            self._imported.clear()
            self._used = {f"&{name}" for name in getattr(item, "fixturenames", ())}
            linecache.clearcache()
            began = time.process_time()
            runner.run(item, following)
            if len(sys.modules) > modules:
                self._shared_seconds += min(time.process_time() - began, 0.02 * (len(sys.modules) - modules))
            in_forks, effects = self._forks.take(), self._effects.take()
            fired = {*self._fired, *in_forks} - {EVERYTHING}
            while self._codes:
                mentions.add_probed(self._codes.pop())
            names = mentions.of_test(index, fired) | self._used
            if EVERYTHING in names:
                names.update(getattr(getattr(item, "module", None), "__dict__", ()))
            written = state.changed() | ({EVERYTHING} if effects.left_files or self._imported else set())
            if len(heap.opaque) > opaque:
                unseen = heap.holders(map(id, heap.opaque))
            # State that cannot be watched is taken to be changed by every test that can get at it.
            self._writes[index] |= written | (names & (unseen | self._stateful))
            if written:
                changes[index] = frozenset(written)
            runs_programs = any(not each.startswith("os.fork ") for each in effects.commands)
            anywhere |= (runs_programs or EVERYTHING in in_forks) << index
            for table, keys in zip(_TABLES, (fired, names, effects.read, self._imported), strict=True):
                for key in keys:
                    tables[table][key] |= 1 << index
        leads = {names: sorted(mentions.leading_to(set(names))) for names in set(changes.values())}
        return {
            **{name: {key: f"{tests:x}" for key, tests in table.items()} for name, table in tables.items()},
            "writes": {index: sorted(names) for index, names in self._writes.items() if names},
            # For the tests that were seen to change something, every name that could lead an answer to it.
            "leads": {index: leads[names] for index, names in changes.items()},
            "anywhere": f"{anywhere:x}",  # the tests that start processes, which may run any code
        }

    def _test_names(self, heap: Heap) -> set[str]:
        """The names that only test modules have. A test that looks through modules finds only those of its own."""
        names: dict[bool, set[str]] = {True: set(), False: set()}
        for space in heap.modules.values():
            path = self._sources.find(space["__file__"]) or ""
            names[path in self._probed or path.endswith("conftest.py")].update(name for name, _ in entries(space))
        return names[False] - names[True]

    def _probe_imports(self) -> None:
        get_code = SourceFileLoader.get_code

        def probed_code(loader: Any, name: str) -> Any:
            path = self._sources.find(loader.path)
            # Another library's loader may compile the file in its own way.
            if path is None or type(loader) is not SourceFileLoader:
                return get_code(loader, name)
            code = probes.compile_with_probes(loader.get_data(loader.path), path, loader.path)
            self._codes.append(code)
            self._probed.add(path)
            self._imported.add(path)
            return code

        SourceFileLoader.get_code = probed_code  # type: ignore[method-assign,assignment]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        self._descriptors = _count_descriptors()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        name, earlier, began = f"&{fixturedef.argname}", dict(self._fired), time.perf_counter()
        self._fired.clear()
        outcome = yield
        self._shared_seconds += time.perf_counter() - began
        self._first_users[name] = self._index
        self._used.add(name)
        if self._fired:
            self._writes[self._index].add(name)
        self._fired.update(earlier)
        is_pytests = str(fixturedef.func.__module__).startswith("_pytest")
        if outcome.excinfo is None and type(outcome.get_result()) not in _IMMUTABLE and not is_pytests:
            self._stateful.add(name)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._finished.add(f"&{fixturedef.argname}")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        earlier = dict(self._fired)
        self._fired.clear()
        self._finished.clear()
        yield
        # The last test of a scope tears down even the fixtures that it does not use, if another has set them up.
        for name in self._finished & self._first_users.keys():
            if self._fired or name in self._stateful:
                self._used.add(name)
                self._writes[self._first_users[name]].add(name)
        self._fired.update(earlier)


def _count_descriptors() -> int:
    return len(os.listdir("/dev/fd"))
