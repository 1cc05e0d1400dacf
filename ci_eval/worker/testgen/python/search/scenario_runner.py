"""Runs scenarios and the tests written from them, on the intact code and on mutants, in the search's fork."""

from __future__ import annotations

import mmap
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FrameType, ModuleType
from typing import Any

from ..limits import TimedOut, attempt
from ..mutants import LoadedMutant
from ..state import Place
from ..tracing import Arc, Trace
from .assertions import Line
from .expressions import Expr
from .other_clocks import AT_A_MOMENT, PACES, other_clock
from .scenario_recorder import Recording, ScenarioRecorder, compiled
from .static_analysis import StaticAnalysis

# An input that runs more blocks than this would be too slow to try on mutants.
_MAX_HITS = 60_000
# A mutant has timed out after this long, and so many times what the test took.
_GRACE_SECONDS, _SLOWDOWN = 0.04, 10
_SECONDS = 0.5
# A call that blocks on a lock or a queue would take the run's time. A stalled machine looks the same, but seldom twice.
_WALL_SECONDS, _MAX_WAITS = 2, 2
# Many packages note their folder without depending on it. Tests are run again in another, which shows if they do.
_CHANCE = frozenset(("random", "getrandbits", "urandom"))
# Libraries read these to time themselves. A result that holds one differs from run to run, and so is dropped.
_CLOCKS = frozenset(("time", "time_ns", "monotonic", "perf_counter", "getpid"))
# A result that rests on the date stays the same all day, so these count in a library too.
_CALENDARS = frozenset(("now", "utcnow", "today"))
_MAY_READ_THE_DATE = ("logging", other_clock.__module__)


@dataclass
class ScenarioRun:
    scenario: Expr
    recording: Recording
    changed: set[Place]


class ScenarioRunner:
    def __init__(self, analysis: StaticAnalysis, marker: mmap.mmap, folder: str) -> None:
        self.executions = 0
        self.recorder = ScenarioRecorder(analysis)
        self.waits: Counter[str] = Counter()  # by entry
        self.hits: Counter[int] = Counter()  # the blocks of the last scenario played
        self.work = 0  # a measure of the time spent that is the same in each run
        self._api, self._probes, self._blocks = analysis.api, analysis.probes, analysis.blocks
        self._subject = subject = analysis.api.subject
        self._marker = marker
        self._seconds = 0.0
        self._date_readers: set[ModuleType] = set()
        self.had_effect = False  # set when a test is refused, uses its folder or leaves state behind
        self._blocks.install()
        subject.guard.allows_sleep = False
        subject.guard.confine_to(folder)

    def play(self, scenario: Expr, *, brief: bool = False) -> ScenarioRun | None:
        """None if it ran too long or tried to act on the world."""
        self._blocks.hits.clear()
        is_blocking = any(self.waits[step.value] >= _MAX_WAITS for step in scenario.args if step.form == "call")
        trial = None if is_blocking else self._play(scenario, brief)
        is_short = self._count_work() <= _MAX_HITS
        self.hits = Counter(self._blocks.hits if trial and is_short else ())
        return trial if is_short else None

    @property
    def refusal(self) -> str:
        """What the last scenario was stopped from doing, if anything."""
        return self._subject.guard.blocked

    def _play(self, scenario: Expr, brief: bool) -> ScenarioRun | None:
        recording = Recording()
        self.recorder.observer.brief = brief
        self.executions += 1
        self._mark(str(scenario.args[-1].value))
        self._subject.guard.blocked = ""
        self._probes.start()
        started = time.process_time()
        error = attempt(lambda: self.recorder.play(scenario, recording), _SECONDS, wall_seconds=_WALL_SECONDS)
        self._probes.room = 0
        changed = self._subject.state.restore()
        recording.needs_isolation = self._subject.guard.tidy() or bool(scenario.value)
        if isinstance(error, TimedOut) and time.process_time() - started < _SECONDS / 10:
            self.waits[str(scenario.args[recording.played - 1].value)] += 1
        if error or self._subject.guard.blocked:
            return None
        return ScenarioRun(scenario._replace(args=scenario.args[: recording.played]), recording, changed)

    def runnable(self, lines: Iterable[Line]) -> Callable[[], None]:
        program = compiled("\n".join(line.text for line in lines), "exec")
        return lambda: exec(program, dict(self._api.names.namespace))

    def passes(self, test: Callable[[], object]) -> bool:
        guard, state = self._subject.guard, self._subject.state
        guard.blocked = ""
        error = attempt(test, _SECONDS)
        self.had_effect |= any([guard.blocked, guard.tidy(), state.lasting(state.restore())])
        return error is None

    def arcs(self, test: Callable[[], object]) -> set[Arc] | None:
        trace = Trace(self._subject.offsets)

        def traced() -> None:
            with trace:
                test()

        return trace.arcs if self.passes(traced) else None

    def blocks(self, lines: Sequence[Line]) -> set[int] | None:
        """Those that a test runs; None if it fails."""
        self._blocks.hits.clear()
        test, started = self.runnable(lines), time.process_time()
        passed = self.passes(test)
        self._seconds = time.process_time() - started
        self._count_work()
        return set(self._blocks.hits) if passed else None

    def catching_line(self, test: Callable[[], object], mutant: LoadedMutant) -> int | None:
        """The number of the line at which the test last given to `blocks` fails on a mutant, if it does."""
        self._blocks.hits.clear()
        self._mark(mutant.id)
        self.executions += 1
        self._subject.guard.blocked = ""
        error = mutant.attempt(test, _GRACE_SECONDS + _SLOWDOWN * self._seconds)
        self._subject.guard.tidy()
        self._subject.state.restore()
        if isinstance(error, TimedOut):
            self._blocks.hits.clear()
        self._count_work()
        # What the guard stopped might have gone well.
        step = error.__traceback__ if error and not self._subject.guard.blocked else None
        while step and step.tb_frame.f_code.co_filename != "<test>":
            step = step.tb_next
        return step.tb_lineno if step else None

    def watch_calls(self, lines: Sequence[Line], note: Callable[[FrameType], None]) -> None:
        test = self.runnable(lines)

        def on_call(frame: FrameType, event: str, argument: Any) -> None:
            note(frame)

        def watched() -> None:
            sys.settrace(on_call)
            try:
                test()
            finally:
                sys.settrace(None)

        self.passes(watched)

    def _count_work(self) -> int:
        self.work += 500 + min(len(self._blocks.hits), _MAX_HITS)
        return len(self._blocks.hits)

    def is_steady(self, test: Callable[[], object]) -> bool:
        """Whether it draws no random number and passes whatever the time, so will pass tomorrow too."""
        read = self._unsteady_calls(test)
        if not read or read & _CHANCE:
            return read == set()
        tries = [partial(self._at_other_time, test, pace) for pace in PACES]
        # A real clock that it still reads, such as one in a default argument, could not be replaced.
        return self._unsteady_calls(tries[0]) == set() and all(map(self.passes, tries[1:]))

    def without_times(self, lines: Sequence[Line]) -> Sequence[Line]:
        """Without the assertions that fail at another time, as one on a date or a duration does."""
        failing = set()

        def each_line() -> None:
            scope = dict(self._api.names.namespace)
            for line in lines:
                try:
                    exec(compiled(line.text, "exec"), scope)
                except AssertionError:
                    failing.update([line] * line.text.startswith("assert "))

        for pace in PACES[:2] if self._unsteady_calls(self.runnable(lines)) else ():
            self.passes(partial(self._at_other_time, each_line, pace))
        return [line for line in lines if line not in failing]

    def _at_other_time(self, test: Callable[[], object], pace: tuple[float, float]) -> None:
        with other_clock({*self._subject.project, *self._date_readers}, *pace):
            test()

    def _unsteady_calls(self, test: Callable[[], object]) -> set[str] | None:
        """The clocks and the sources of chance that it reads; None if it fails."""
        read = set()

        def watch(frame: FrameType, event: str, called: Any) -> None:
            if event != "c_call":
                return
            name = called.__name__
            if name in _CALENDARS or (name in AT_A_MOMENT and called.__module__ == "time"):
                reader = frame.f_globals.get("__name__", "")
                if not reader.startswith(_MAY_READ_THE_DATE):
                    read.add(name)
                    self._date_readers.update([sys.modules[reader]] if reader in sys.modules else [])
            elif (name in _CHANCE and not _draws_name(frame)) or (
                name in _CLOCKS and frame.f_code.co_filename.startswith(self._subject.package)
            ):
                read.add(name)

        def watched() -> None:
            sys.setprofile(watch)
            try:
                test()
            finally:
                sys.setprofile(None)

        return read if self.passes(watched) else None

    def _mark(self, culprit: str) -> None:
        """Leaves word of who is to blame, should the fork die."""
        self._marker[:] = culprit.encode()[: len(self._marker)].ljust(len(self._marker))


def _draws_name(frame: FrameType) -> bool:
    """A test that depends on a fresh UUID or temporary name fails the second time, so it has been dropped by now."""
    while frame.f_back and frame.f_code.co_filename == random.__file__:
        frame = frame.f_back
    return frame.f_code.co_name == "uuid4" or frame.f_code.co_filename == tempfile.__file__
