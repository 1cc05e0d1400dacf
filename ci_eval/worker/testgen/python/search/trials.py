"""Runs scenarios and the tests written from them, on the intact module and on mutants, in the search's fork."""

from __future__ import annotations

import mmap
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..effects import Guard
from ..limits import TimedOut, attempt
from ..mutants import LoadedMutant
from ..state import Place
from ..tracing import Arc, Trace
from .api import Api
from .expressions import Expr
from .observing import Line
from .performing import Performance, Performer, compiled
from .probes import Probes

# Counted in lines and not in seconds, so that a run replays. The timers only catch what runs elsewhere.
_MAX_STEPS = 20_000
_SECONDS = 0.5
_MUTANT_SECONDS = 0.08
# A call that blocks on a lock or a queue would take the run's time. A stalled machine looks the same, but seldom twice.
_WALL_SECONDS, _MAX_WAITS = 2, 2
_CLOCKS = frozenset(("time", "time_ns", "monotonic", "perf_counter", "now", "utcnow", "today", "localtime", "getpid"))


@dataclass
class ScenarioRun:
    scenario: Expr
    show: Performance
    trace: Trace
    arcs: set[Arc]
    changed: set[Place]
    brief: bool


class _Unreadable(list[str]):
    """In place of the command line, which under a test runner is the runner's own."""

    def __init__(self, guard: Guard) -> None:
        super().__init__(["program"])
        self._guard = guard

    def __getitem__(self, index: Any) -> Any:
        return "program" if index == 0 else self._guard.refuse("reads the command line")


class _NoInput:
    """In place of standard input, which a test runner does not let a test read."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def __getattr__(self, name: str) -> Any:
        return self._guard.refuse("waits for input")

    def __iter__(self) -> Any:
        return self._guard.refuse("waits for input")

    def isatty(self) -> bool:
        return False

    def close(self) -> None:
        """The built-in `exit` calls this."""


class ScenarioRunner:
    _chance = frozenset(("random", "getrandbits", "urandom", "getcwd"))

    def __init__(self, api: Api, probes: Probes, marker: mmap.mmap) -> None:
        self.executions = 0
        self.performer = Performer(api)
        self.endless: set[str] = set()  # mutants that timed out
        self.waits: Counter[str] = Counter()  # by entry
        self._api = api
        self._subject = api.subject
        self._probes = probes
        self._marker = marker
        self._install()
        api.subject.guard.allows_sleep = False
        sys.argv, sys.stdin = _Unreadable(api.subject.guard), _NoInput(api.subject.guard)
        api.subject.guard.mode = "call"

    def _install(self) -> None:
        self._probes.install()

    def _trace(self) -> Trace:
        return Trace(self._subject.offsets, _MAX_STEPS)

    def play(self, scenario: Expr, *, brief: bool = False) -> ScenarioRun | None:
        """None if it ran too long or tried to act on the world."""
        if any(self.waits[step.value] >= _MAX_WAITS for step in scenario.args if step.form == "call"):
            return None
        show, trace = Performance(), self._trace()
        observer = self.performer.observer
        observer.trace, observer.brief = trace, brief
        self.executions += 1
        self._mark(str(scenario.args[-1].value))
        self._subject.guard.blocked = ""
        self._probes.start()
        started = time.process_time()
        error = attempt(lambda: self.performer.play(scenario, show), _SECONDS, wall_seconds=_WALL_SECONDS)
        sys.settrace(None)  # a time-out can come before `Trace` has done so
        self._probes.room = 0
        changed = self._subject.state.restore()
        if isinstance(error, TimedOut) and time.process_time() - started < _SECONDS / 10:
            self.waits[str(scenario.args[show.played - 1].value)] += 1
        if error or trace.overran or self._subject.guard.blocked:
            return None
        return ScenarioRun(
            scenario._replace(args=scenario.args[: show.played]), show, trace, trace.arcs, changed, brief
        )

    def runnable(self, lines: Iterable[Line]) -> Callable[[], None]:
        program = compiled("\n".join(line.text for line in lines), "exec")
        return lambda: exec(program, dict(self._api.names.namespace))

    def passes(self, test: Callable[[], object]) -> bool:
        error = attempt(test, _SECONDS)
        self._subject.state.restore()
        return error is None

    def arcs(self, test: Callable[[], object]) -> set[Arc] | None:
        trace = Trace(self._subject.offsets)

        def traced() -> None:
            with trace:
                test()

        return trace.arcs if self.passes(traced) else None

    def kills(self, test: Callable[[], object], mutant: LoadedMutant) -> bool:
        self._mark(mutant.id)
        error = mutant.attempt(test, _MUTANT_SECONDS)
        self._subject.state.restore()
        if isinstance(error, TimedOut | MemoryError):
            self.endless.add(mutant.id)
        return error is not None

    def killed(self, test: Callable[[], object], mutants: Sequence[LoadedMutant]) -> list[LoadedMutant]:
        if not mutants or not self.passes(test):
            return []
        killed = [mutant for mutant in mutants if self.kills(test, mutant)]
        return killed if not killed or self.passes(test) else []

    def is_steady(self, test: Callable[[], object]) -> bool:
        """Whether it passes without reading a clock or drawing a random number, so will pass tomorrow too."""
        unsteady = []

        def watch(frame: FrameType, event: str, called: Any) -> None:
            if event == "c_call" and (
                called.__name__ in self._chance
                or (called.__name__ in _CLOCKS and frame.f_code.co_filename.startswith(self._subject.package))
            ):
                unsteady.append(called)

        def watched() -> None:
            sys.setprofile(watch)
            try:
                test()
            finally:
                sys.setprofile(None)

        return self.passes(watched) and not unsteady

    def _mark(self, culprit: str) -> None:
        """Leaves word of who is to blame, should the fork die."""
        self._marker[:] = culprit.encode()[: len(self._marker)].ljust(len(self._marker))
