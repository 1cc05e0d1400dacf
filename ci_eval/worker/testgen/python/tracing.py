"""Records the steps taken in the files that are measured, and counts them as coverage.py does."""

from __future__ import annotations

import dis
import inspect
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping
from types import FrameType
from typing import Any, ClassVar

# From one line to the next. Minus a function's first line stands for its entry or exit.
Arc = tuple[int, int]

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RESUME = dis.opmap.get("RESUME")
_PAUSES = {dis.opmap[name] for name in ("YIELD_VALUE", "YIELD_FROM", "RESUME") if name in dis.opmap}


class Trace:
    """Starting a coverage.py session costs as much as a hundred small tests, and it cannot tell calls apart."""

    _of_threads: ClassVar[Trace]

    def __init__(self, offsets: Mapping[str, int]) -> None:
        self.calls: list[tuple[int, set[Arc]]] = []  # each with the first line of its function
        self._offsets = offsets
        self._previous: Any = None

    def __enter__(self) -> Trace:
        self._previous = sys.gettrace()
        sys.settrace(self.on_call)
        return self

    def __exit__(self, *failure: object) -> None:
        sys.settrace(self._previous)

    def follow_threads(self) -> None:
        """Those that an earlier test started too, as a pool keeps its threads for the next."""
        Trace._of_threads = self
        threading.settrace(lambda *event: Trace._of_threads.on_call(*event))

    @property
    def arcs(self) -> set[Arc]:
        return set().union(*(arcs for _, arcs in self.calls))

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if (offset := self._offsets.get(code.co_filename)) is None:
            return None
        edge = -code.co_firstlineno - offset
        resumable = code.co_flags & _RESUMABLE
        last = frame.f_lineno + offset if resumable and _is_resuming(frame) else edge
        arcs: set[Arc] = set()
        self.calls.append((-edge, arcs))

        def on_step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if event == "line":
                line = frame.f_lineno + offset
                arcs.add((last, line))
                last = line
            elif event == "return" and not (resumable and _is_pausing(frame)):
                arcs.add((last, edge))
            return on_step

        return on_step


class ImportTrace(Trace):
    """Also tells whose import each call was part of, as a test gets credit only for the modules that it imports."""

    def __init__(self, offsets: Mapping[str, int]) -> None:
        super().__init__(offsets)
        self.by_file: dict[str, list[set[Arc]]] = defaultdict(list)

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if on_step := super().on_call(frame, event, argument):
            while frame.f_back and frame.f_code.co_name != "<module>":
                frame = frame.f_back
            self.by_file[frame.f_code.co_filename].append(self.calls[-1][1])
        return on_step


def _is_resuming(frame: FrameType) -> bool:
    if _RESUME is None:
        return frame.f_lasti >= 0
    code = frame.f_code.co_code
    return code[frame.f_lasti] != _RESUME or code[frame.f_lasti + 1] & 3 != 0


def _is_pausing(frame: FrameType) -> bool:
    code = frame.f_code.co_code
    awaits = _RESUME is None and code[frame.f_lasti + 2 : frame.f_lasti + 3] == bytes([dis.opmap["YIELD_FROM"]])
    return awaits or code[frame.f_lasti] in _PAUSES


class FileCoverage:
    """coverage.py's view of a file: its statements and branches, under the project's own exclusions."""

    def __init__(self, file: str, offset: int) -> None:
        import coverage
        from coverage.python import PythonFileReporter

        try:
            settings = coverage.Coverage(data_file=None)
        except coverage.CoverageException:
            settings = coverage.Coverage(data_file=None, config_file=False)
        self._reporter = reporter = PythonFileReporter(file, settings)
        self._offset = offset
        self.lines = {line + offset for line in reporter.lines()}
        exits, excluded = reporter.exit_counts(), reporter.excluded_lines()
        branches = {arc for arc in reporter.arcs() if exits.get(arc[0], 0) > 1 and arc[1] not in excluded}
        self.branches = {_shifted(arc, offset) for arc in branches}
        # coverage.py counts these as taken whatever runs.
        self.excused = {_shifted(arc, offset) for arc in branches if arc[0] in reporter.no_branch_lines()}
        ends = defaultdict(list)
        for start, end in reporter.arcs():
            ends[start].append(end)
        self._only_end = {start: each[0] for start, each in ends.items() if len(each) == 1}

    def translate(self, arc: Arc) -> tuple[set[int], set[Arc]]:
        """The lines and branches that one step stands for."""
        arc = _shifted(arc, -self._offset)
        lines = {line + self._offset for line in self._reporter.translate_lines([arc[1]] if arc[1] > 0 else [])}
        steps = [(a, self._only_end.get(a, b) if a == b else b) for a, b in self._reporter.translate_arcs([arc])]
        branches = {_shifted(each, self._offset) for each in self._reporter.translate_arcs(steps)}
        return lines & self.lines, branches & self.branches


def _shifted(arc: Arc, offset: int) -> Arc:
    start, end = arc
    return start + offset if start > 0 else start - offset, end + offset if end > 0 else end - offset
