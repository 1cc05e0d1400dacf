"""Writes the failing test that shows a suspected bug."""

from __future__ import annotations

import ast
import re
from typing import Any

from ..failures import short_hash
from .assertions import Line
from .expressions import Expr
from .scenario_runner import ScenarioRun, ScenarioRunner
from .search_memory import SearchMemory
from .shrinking import shrink
from .source_writer import write_test
from .static_analysis import StaticAnalysis

# Such an example speaks of its author's machine.
_NAMES_A_FILE = re.compile(r"""["'](~|/(home|Users|tmp|etc|usr|var))/""")


class SuspectFinder:
    def __init__(self, analysis: StaticAnalysis, memory: SearchMemory, runner: ScenarioRunner) -> None:
        self._api, self._memory, self._runner = analysis.api, memory, runner

    def of_crash(self, trial: ScenarioRun) -> list[dict[str, Any]]:
        """Empty for one that was reported before."""
        assert trial.recording.failure
        trace = trial.recording.failure.trace
        if trace in self._memory.reported:
            return []

        def same_crash(smaller: Expr) -> bool:
            again = self._runner.play(smaller)
            return bool(
                again and again.recording.suspect and again.recording.failure and again.recording.failure.trace == trace
            )

        self._memory.reported.add(trace)
        small = self._runner.play(shrink(trial.scenario, self._api, same_crash, 200, fully=True)) or trial
        function = trial.recording.failure.functions[-1]
        lines = [line for line in small.recording.lines if not line.optional]
        return [write_test(self._api, small, lines) | {"suspect": trace, "function": function}]

    def of_doctest(self, trial: ScenarioRun, promised: str) -> dict[str, Any] | None:
        """If the result is not the one that a doctest promises."""
        if (
            not promised
            or trial.recording.failure
            or len(trial.scenario.args) > 1
            or not trial.recording.last.endswith(")")
            or _NAMES_A_FILE.search(trial.recording.last)
        ):
            return None
        try:
            expected = ast.literal_eval(promised)
        except (ValueError, SyntaxError):
            return None
        value = trial.recording.results[-1][1]
        if type(value) is not type(expected) or value == expected or "..." in promised:
            return None
        test = write_test(self._api, trial, [Line(f"assert {trial.recording.last} == {expected!r}")])
        name = f"{test['name']}_as_documented"
        code = test["code"].replace(test["name"], name, 1)
        return test | {"name": name, "code": code, "suspect": short_hash(code)}
