"""A process that has imported and collected the intact project, and forks for each case."""

from __future__ import annotations

import gc
import marshal
import os
from collections import defaultdict
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from types import AsyncGeneratorType, CodeType, CoroutineType, FunctionType, GeneratorType
from typing import Any

from ...core.processes import adopt_orphans
from ...core.supervise import Child, ChildCrashed
from .events import Run, gather, run_tests
from .heap import Heap
from .mentions import roots_of
from .preload import preload
from .runner import PytestPlugin
from .selection import Selection
from .state import StateWatcher
from .subset import MappedSuite, run_subset

_CODE_OF_RESUMABLE = {GeneratorType: "gi_code", CoroutineType: "cr_code", AsyncGeneratorType: "ag_code"}


class Warm:
    """The handle that the server holds."""

    def __init__(self, suite: MappedSuite, arguments: list[str], isolate: Any, spare: list[int]) -> None:
        self._link, theirs = Pipe()

        def child(events: int) -> None:
            # Nobody reads what it prints once it is ready, and a full pipe would stop it and its forks.
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            isolate()
            self._link.close()
            PytestPlugin(events, suite.limits, _Template(suite, theirs).serve).main(arguments)

        self.child = Child(child, suite.limits.stall(None), spare)
        theirs.close()
        self.is_ready = False
        with suppress(ChildCrashed):
            self.is_ready = "ready" in gather(self.child, suite.limits)

    def run(self, path: str, codes: tuple[CodeType, ...], selection: Selection, fail_fast: bool) -> Run | None:
        """None if the new code cannot take the place of the old. Raises `EOFError` if the process is gone."""
        try:
            self._link.send_bytes(marshal.dumps((path, codes, selection.affected, selection.chosen, fail_fast)))
            reply: Run | None = marshal.loads(self._link.recv_bytes())
        except OSError as error:
            raise EOFError from error
        return reply

    def detach(self) -> None:
        self._link.close()

    def close(self) -> None:
        self._link.close()
        self.child.stop()


class _Template:
    def __init__(self, suite: MappedSuite, link: Connection) -> None:
        self._suite = suite
        self._link = link
        self._functions: dict[tuple[str, int], list[FunctionType]] = defaultdict(list)
        self._resumable: set[tuple[str | None, int]] = set()  # an import has made these, and their code cannot change

    def serve(self, runner: PytestPlugin, items: list[Any]) -> None:
        suite = self._suite
        if [runner.name(item) for item in items] != suite.test_map.tests:
            return
        adopt_orphans()
        heap = Heap(suite.sources, roots_of(items)) if suite.test_map.is_watched else None
        preload(suite.test_map.late_modules, suite.test_map.late_patterns)
        state = StateWatcher(heap) if heap else None
        gc.unfreeze()
        for thing in gc.get_objects():
            if type(thing) is FunctionType and (path := suite.sources.find(thing.__code__.co_filename)):
                self._functions[path, thing.__code__.co_firstlineno].append(thing)
            elif type(type(thing)) is type and (name := _CODE_OF_RESUMABLE.get(type(thing))):
                code = getattr(thing, name)
                self._resumable.add((suite.sources.find(code.co_filename), code.co_firstlineno))
        gc.freeze()
        runner.emit(ready=True, end=True)
        os.close(runner.events)
        while True:
            try:
                path, codes, affected, chosen, fail_fast = marshal.loads(self._link.recv_bytes())
            except EOFError:
                os._exit(0)
            run = self._run(runner, items, state, path, codes, Selection(affected, chosen), fail_fast)
            self._link.send_bytes(marshal.dumps(run))
            if items:
                _empty_capture(items[0].config)

    def _run(
        self, runner: PytestPlugin, items: list[Any], state: StateWatcher | None, path: str, codes: Any, *choice: Any
    ) -> Run | None:
        swaps = [
            (function, code)
            for code in codes
            for function in self._functions[path, code.co_firstlineno]
            # From Python 3.14, a function's annotations are another function on the same line.
            if function.__code__.co_name != "__annotate__" or code.co_name == "__annotate__"
        ]
        if any(_shape(function.__code__) != _shape(code) for function, code in swaps):
            return None
        if any((path, code.co_firstlineno) in self._resumable for code in codes):
            return None

        def case(events: int) -> None:
            self._link.close()
            runner.adopt(events)
            for function, code in swaps:
                function.__code__ = _relocate(code, function.__code__.co_filename)
            if state:
                state.accept([function for function, _ in swaps])
            run_subset(runner, items, self._suite, state, *choice)
            runner.emit(end=True)

        try:
            return run_tests(case, self._suite.limits)
        except ChildCrashed:
            return None


def _shape(code: CodeType) -> object:
    """A decorator may have given the function code of its own making."""
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return code.co_name, code.co_freevars, arguments, code.co_flags & 0x3FF & ~0x40  # without CO_NOFREE


def _relocate(code: CodeType, filename: str) -> CodeType:
    constants = tuple(_relocate(each, filename) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=filename, co_consts=constants)


def _empty_capture(config: Any) -> None:
    """The forks share the files in which pytest captures output, and one that was killed leaves them full."""
    capture = getattr(config.pluginmanager.getplugin("capturemanager"), "_global_capturing", None)
    for stream in ("out", "err"):
        with suppress(AttributeError, OSError):
            descriptor = getattr(capture, stream).tmpfile.fileno()
            os.ftruncate(descriptor, 0)
            os.lseek(descriptor, 0, os.SEEK_SET)
