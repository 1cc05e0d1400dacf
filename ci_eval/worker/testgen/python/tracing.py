"""Records the steps taken in one file, and counts them as coverage.py does."""

from __future__ import annotations

import dis
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from .limits import TimedOut

# From one line to the next. Minus a function's first line stands for its entry or exit.
Arc = tuple[int, int]

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RESUME = dis.opmap.get("RESUME")
_PAUSES = {dis.opmap[name] for name in ("YIELD_VALUE", "YIELD_FROM", "RESUME") if name in dis.opmap}


class Trace:
    """Starting a coverage.py session costs as much as a hundred small tests, and it cannot tell calls apart."""

    def __init__(self, file: str, max_steps: int = sys.maxsize) -> None:
        self.calls: list[tuple[CodeType, set[Arc]]] = []
        self._file = file
        self._max_steps = self._steps_left = max_steps
        self._previous: Any = None

    def __enter__(self) -> Trace:
        self._previous = sys.gettrace()
        sys.settrace(self.on_call)
        return self

    def __exit__(self, *failure: object) -> None:
        sys.settrace(self._previous)

    @property
    def steps(self) -> int:
        return self._max_steps - self._steps_left

    @property
    def overran(self) -> bool:
        return self._steps_left < 0

    @property
    def arcs(self) -> set[Arc]:
        return set().union(*(arcs for _, arcs in self.calls))

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if code.co_filename != self._file:
            return None
        edge = -code.co_firstlineno
        resumable = code.co_flags & _RESUMABLE
        last = frame.f_lineno if resumable and _is_resuming(frame) else edge
        arcs: set[Arc] = set()
        self.calls.append((code, arcs))

        def on_step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if event == "line":
                line = frame.f_lineno
                arcs.add((last, line))
                last = line
                self._steps_left -= 1
                if self._steps_left < 0:
                    raise TimedOut
            elif event == "return" and not (resumable and _is_pausing(frame)):
                arcs.add((last, edge))
            return on_step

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


class Ruler:
    """coverage.py's view of a file: its statements and branches, under the project's own exclusions."""

    def __init__(self, file: str) -> None:
        import coverage
        from coverage.python import PythonFileReporter

        try:
            settings = coverage.Coverage(data_file=None)
        except coverage.CoverageException:
            settings = coverage.Coverage(data_file=None, config_file=False)
        self._reporter = reporter = PythonFileReporter(file, settings)
        self.lines = set(reporter.lines())
        exits, excluded = reporter.exit_counts(), reporter.excluded_lines()
        self.branches = {arc for arc in reporter.arcs() if exits.get(arc[0], 0) > 1 and arc[1] not in excluded}
        # coverage.py counts these as taken whatever runs.
        self.excused = {arc for arc in self.branches if arc[0] in reporter.no_branch_lines()}
        ends = defaultdict(list)
        for start, end in reporter.arcs():
            ends[start].append(end)
        self._only_end = {start: each[0] for start, each in ends.items() if len(each) == 1}
        self._known: dict[Arc, tuple[set[int], set[Arc]]] = {}

    def measure(self, arcs: Iterable[Arc]) -> tuple[set[int], set[Arc]]:
        lines: set[int] = set()
        branches: set[Arc] = set()
        for arc in arcs:
            if arc not in self._known:
                self._known[arc] = self._translate(arc)
            more_lines, more_branches = self._known[arc]
            lines |= more_lines
            branches |= more_branches
        return lines, branches

    def _translate(self, arc: Arc) -> tuple[set[int], set[Arc]]:
        lines = self._reporter.translate_lines([arc[1]] if arc[1] > 0 else []) & self.lines
        steps = [(a, self._only_end.get(a, b) if a == b else b) for a, b in self._reporter.translate_arcs([arc])]
        return lines, self._reporter.translate_arcs(steps) & self.branches
