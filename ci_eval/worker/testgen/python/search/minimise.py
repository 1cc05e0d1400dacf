"""Cuts a find down to the input and the assertions that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..mutants import LoadedMutant
from .api import Api
from .expressions import Expr
from .observing import Line
from .shrinking import shrink
from .trials import ScenarioRun, ScenarioRunner

_ATTEMPTS = 25
_STEPS = 300_000  # lines of the module that shrinking one find may run


def polish(
    trial: ScenarioRun, places: set[Any], killed: Sequence[LoadedMutant], api: Api, runner: ScenarioRunner
) -> tuple[ScenarioRun, list[Line]] | None:
    """None if it would make a test that asserts nothing or cannot be relied on."""
    # Waiting for a time-out again at each step would cost more than a plainer test is worth.
    quick = [mutant for mutant in killed if mutant.id not in runner.endless]

    def suffices(lines: Sequence[Line]) -> bool:
        test = runner.runnable(lines)
        arcs = runner.arcs(test)
        if arcs is None or not places <= set[Any]().union(*api.subject.measure(arcs)):
            return False
        for index, mutant in enumerate(quick):
            if not runner.kills(test, mutant):
                quick.insert(0, quick.pop(index))  # the hardest to kill is asked first next time
                return False
        return True

    def holds(smaller: Expr) -> bool:
        nonlocal trial
        again = runner.play(smaller, brief=trial.brief)
        if not again or not again.show.usable or again.show.suspect or not suffices(again.show.lines):
            return False
        trial = again
        return True

    if not runner.is_steady(runner.runnable(trial.show.lines)):
        return None
    if len(quick) == len(killed):
        shrink(trial.scenario, api, holds, min(_ATTEMPTS, _STEPS // ((trial.trace.steps + 1) * (len(killed) + 3))))
    lines = [line for line in trial.show.lines if not line.optional]
    if not has_assertion(lines) or not suffices(lines):
        lines = list(trial.show.lines)
        for index in reversed(range(len(lines))):
            fewer = lines[:index] + lines[index + 1 :]
            if lines[index].optional and has_assertion(fewer) and suffices(fewer):
                lines = fewer
    return (trial, lines) if has_assertion(lines) and suffices(lines) else None


def has_assertion(lines: Sequence[Line]) -> bool:
    return any(line.text.startswith(("assert ", "with pytest.")) for line in lines)
