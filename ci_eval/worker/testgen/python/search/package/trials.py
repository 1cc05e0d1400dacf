"""Runs scenarios and tests on a package, watching its blocks."""

from __future__ import annotations

import mmap
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from ...failures import ObservedFailure
from ...limits import TimedOut
from ...mutants import LoadedMutant
from ...tracing import Trace
from ..entries import EntryPoint
from ..expressions import Expr
from ..observing import Line
from ..performing import Performer
from ..trials import ScenarioRun, ScenarioRunner
from .knowledge import PackageKnowledge
from .objects import StructureObserver

# An input that runs more blocks than this would be too slow to try on mutants.
_MAX_HITS = 60_000
# A mutant has timed out after this long, and so many times what the test took.
_GRACE_SECONDS, _SLOWDOWN = 0.04, 10


class _Untraced(Trace):
    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *failure: object) -> None:
        """Nothing was started."""


class PackagePerformer(Performer):
    def __init__(self, knowledge: PackageKnowledge) -> None:
        super().__init__(knowledge.api)
        self.observer = StructureObserver(knowledge.api.subject, knowledge.api.names)
        self._surface = knowledge.surface

    def _says_nothing(self, entry: EntryPoint | None, value: Any) -> bool:
        return bool(entry and (entry.statement or (value is None and (entry.is_procedure or not entry.function))))

    def _judge(self, failure: ObservedFailure, calls: Sequence[Expr]) -> tuple[bool, bool]:
        """An accident on input that nothing promises to take is neither a bug nor worth a test."""
        # Arguments that suit one class's method may have gone to another's of the same name.
        entry = self._api.entries[calls[-1].value] if calls[-1].form == "call" else None
        is_astray = entry and entry.receiver and entry.function not in failure.functions
        suspect = not is_astray and any(
            failure.is_suspect(strictly)
            and all(self._surface.is_documented_use(call, strictly=strictly) for call in calls)
            for strictly in (True, False)
        )
        is_meant = failure.inside and (failure.deliberate or failure.expected)
        return suspect, is_meant and not isinstance(failure.error, AssertionError)


class PackageRunner(ScenarioRunner):
    # Many packages note their folder without depending on it. Tests are run again in another, which shows if they do.
    _chance = ScenarioRunner._chance - {"getcwd"}

    def __init__(self, knowledge: PackageKnowledge, marker: mmap.mmap) -> None:
        self._blocks = knowledge.blocks
        super().__init__(knowledge.api, knowledge.probes, marker)
        self.performer = PackagePerformer(knowledge)
        self.hits: Counter[int] = Counter()  # of the last scenario played
        self.work = 0  # a measure of the time spent that is the same in each run
        self._seconds = 0.0

    def _install(self) -> None:
        self._blocks.install()

    def _trace(self) -> Trace:
        return _Untraced({})

    def play(self, scenario: Expr, *, brief: bool = False) -> ScenarioRun | None:
        self._blocks.hits.clear()
        trial = super().play(scenario, brief=brief)
        is_short = self._count_work() <= _MAX_HITS
        self.hits = Counter(self._blocks.hits if trial and is_short else ())
        return trial if is_short else None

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
