"""Runs the intact suite with probes and watchers, and makes the map by which tests are chosen."""

from __future__ import annotations

import linecache
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, GeneratorType, SimpleNamespace
from typing import Any

import pytest

from . import probes
from .children import Children
from .effects import EffectWatcher
from .heap import Heap, Sources, TooLarge
from .mentions import roots_of
from .preload import compiled_patterns, standard_modules
from .runner import PytestPlugin
from .selection import TestMap
from .sharing import SharedState
from .tables import Owner, Reach, Sharing, State, Unnamed

_IMMUTABLE = (type(None), bool, int, float, bytes)


class ReachRecorder:
    """Also a pytest plugin, to see the fixtures that tests share."""

    def __init__(self, sources: Sources, *, watches_state: bool) -> None:
        self._sources = sources
        self._watches_state = watches_state
        self._fired = probes.install(SimpleNamespace())
        self._children = Children(sources)
        self._effects = EffectWatcher(sources, lambda: self._children.expect(self._probed, self._compile))
        self._compiled: dict[str, CodeType] = {}
        self._imported: list[str] = []  # since the last test ended
        self._probed: set[str] = set()
        self._descriptors = 0
        self._shared_seconds = 0.0
        self._of_fixtures: dict[State, dict[str, None]] = {}  # the probes that each fired when it was set up
        self._stateful: set[State] = set()
        self._used: set[State] = set()
        # The tests that fire each probe, and that read each file's text.
        self._reach: dict[str, int] = defaultdict(int)
        self._reading: dict[str, int] = defaultdict(int)
        self._anywhere = 0
        self._probe_imports()

    def drive(self, runner: PytestPlugin, items: list[Any]) -> None:
        children = self._children.take()
        at_import, read = {*self._fired, *children.fired}, self._effects.take().read | children.read
        # A fork has none of its parent's threads and processes, and shares its open files.
        is_alone = threading.active_count() == 1 and not children.is_unknown
        forkable = is_alone and _count_descriptors() <= self._descriptors
        # A fork that imports the project anew can find these ready.
        libraries = standard_modules(self._sources)
        state = None
        with suppress(TooLarge):
            if self._watches_state:
                heap = Heap(self._sources, roots_of(items))
                for each in heap.opaque:  # a generator's body has not begun when it is made
                    at_import.update(probes.probes_in(each.gi_code) if type(each) is GeneratorType else ())
                state = SharedState(heap, self._sources, items, [self._compiled[path] for path in self._imported])
        for index, fired, left in self._run_each(runner, items, list(range(len(items)))):
            try:
                if state:
                    state.add_test(index, fired, [self._compiled[path] for path in self._imported], self._used, left)
            except TooLarge:
                state = None
        sharing = state.tables(self._stateful, self._probed) if state else Sharing()
        # A test that looks at `sys.modules` could tell that an import came early.
        late = [] if state is None or "modules" in sharing.readers else standard_modules(self._sources)
        read_at_import = sorted(self._sources.paths.values() if children.is_unknown else read)
        test_map = TestMap(
            list(map(runner.name, items)),
            replace(self._reached(), at_import=sorted(at_import), read_at_import=read_at_import),
            sharing,
            is_watched=state is not None,
            forkable=forkable,
            late_modules=[name for name in late if name not in libraries],
            late_patterns=compiled_patterns(),
        )
        runner.emit(
            map=test_map.to_json(),
            probed=sorted(self._probed),
            loaded=sorted(self._children.loaded | {path for path in self._reading if self._children.have_run}),
            shared=self._shared_seconds,
            libraries=libraries,
        )

    def drive_backwards(self, runner: PytestPlugin, items: list[Any], skipped: Collection[str]) -> None:
        self._children.take()
        self._effects.take()
        order = [index for index, item in enumerate(items) if runner.name(item) not in skipped]
        for _ in self._run_each(runner, items, order[::-1]):
            pass
        runner.emit(map=TestMap(list(map(runner.name, items)), self._reached()).to_json())

    def _run_each(
        self, runner: PytestPlugin, items: list[Any], order: list[int]
    ) -> Iterator[tuple[int, set[str], set[State]]]:
        """Yields each test's index, the probes that it fired and the files that it left."""
        runner.logs_left = 0  # a traceback reads the source
        for index, following in zip(order, [*(items[each] for each in order[1:]), None], strict=False):
            item, modules = items[index], len(sys.modules)
            self._fired.clear()
            self._imported.clear()
            self._used = {Unnamed(Owner.FIXTURE, name) for name in getattr(item, "fixturenames", ())}
            linecache.clearcache()
            began = time.process_time()
            runner.run(item, following)
            if len(sys.modules) > modules:
                self._shared_seconds += min(time.process_time() - began, 0.02 * (len(sys.modules) - modules))
            children, effects, bit = self._children.take(), self._effects.take(), 1 << index
            fired = {*self._fired, *children.fired}
            for probe in fired:
                self._reach[probe] |= bit
            for path in effects.read | children.read:
                self._reading[path] |= bit
            self._anywhere |= children.is_unknown << index
            yield index, fired, effects.left

    def _reached(self) -> Reach:
        fired = {probe: tests for probe, tests in self._reach.items() if probes.is_probe(probe)}
        return Reach(fired, self._reading, self._anywhere)

    def _compile(self, path: str, source: bytes | None = None, filename: str | None = None) -> CodeType:
        if source is not None or path not in self._compiled:
            source = Path(self._sources.root, path).read_bytes() if source is None else source
            preamble = self._children.preamble(path)
            self._compiled[path] = probes.compile_with_probes(source, path, filename or path, preamble)
        return self._compiled[path]

    def _probe_imports(self) -> None:
        get_code = SourceFileLoader.get_code

        def probed_code(loader: Any, name: str) -> Any:
            path = self._sources.find(loader.path)
            # Another library's loader may compile the file in its own way.
            if path is None or type(loader) is not SourceFileLoader:
                return get_code(loader, name)
            code = self._compile(path, loader.get_data(loader.path), loader.path)
            self._probed.add(path)
            self._imported.append(path)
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
        name, earlier, began = Unnamed(Owner.FIXTURE, fixturedef.argname), dict(self._fired), time.perf_counter()
        self._fired.clear()
        outcome = yield
        self._shared_seconds += time.perf_counter() - began
        self._used.add(name)
        self._of_fixtures[name] = dict(self._fired)
        self._fired.update(earlier)
        is_pytests = str(fixturedef.func.__module__).startswith("_pytest")
        if outcome.excinfo is None and type(outcome.get_result()) not in _IMMUTABLE and not is_pytests:
            self._stateful.add(name)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._of_fixtures.pop(Unnamed(Owner.FIXTURE, fixturedef.argname), None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        # What makes a shared fixture is reached by each test that uses it, and not only by the first.
        for name in self._used & self._of_fixtures.keys():
            self._fired.update(self._of_fixtures[name])
        yield


def _count_descriptors() -> int:
    return len(os.listdir("/dev/fd"))
