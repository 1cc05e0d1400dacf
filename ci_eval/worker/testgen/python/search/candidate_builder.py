"""Makes a test of an input that reaches or kills something new, with only the assertions that earn their place."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from .assertions import Line
from .expressions import Expr
from .goals import Goals
from .scenario_runner import ScenarioRun, ScenarioRunner
from .search_memory import SearchMemory
from .source_writer import write_test
from .static_analysis import StaticAnalysis
from .trimming import trim

_BYSTANDERS = 6
_LINES_SIFTED = 12
# With few goals left, there is time to shorten an input for its kills too, in about so many runs.
_TRIAL_RUNS = 100
_SAYS_LITTLE = re.compile(r"assert (isinstance|callable|len)\(|assert \w+\.\w+ (is None|== \[\]|== \{\})$")


class CandidateBuilder:
    def __init__(self, analysis: StaticAnalysis, memory: SearchMemory, runner: ScenarioRunner, goals: Goals) -> None:
        self._analysis, self._memory, self._runner, self._goals = analysis, memory, runner, goals

    def test_of(self, trial: ScenarioRun, hits: Counter[int], aim: str | None, *, kills: bool) -> dict[str, Any] | None:
        """Unless it `kills`, its mutants are left for later."""
        runner, goals, lines = self._runner, self._goals, self._holding(trial.recording.lines)
        wanted = goals.blocks.intersection(hits)
        lines = runner.without_times(lines) if wanted and lines else lines
        is_sound = any(map(_says_something, lines))
        names = goals.mutants_to_try(hits, aim) if is_sound and kills else []
        caught = self._caught(lines, names)
        if caught and goals.are_few:
            trial, caught = self._trimmed(trial, caught, wanted)
            lines = trial.recording.lines
        if not wanted and not caught:
            return None
        kept, reached = self._needed(lines, caught.values(), wanted) if is_sound else ([], None)
        if reached is None or not runner.is_steady(runner.runnable(kept)) or not (trial := self._isolated(trial, kept)):  # type: ignore[assignment]
            goals.claim(wanted, (), met=False)
            return None
        goals.claim(wanted - reached, (), met=False)
        goals.claim(won := wanted & reached, caught, met=True)
        if not won and not caught:
            return None
        blocks = self._analysis.blocks.all
        earned = Counter(
            blocks[each].function
            for each in (*sorted(won), *map(self._analysis.block_of.get, caught))
            if each is not None
        )
        return write_test(self._analysis.api, trial, kept) | {
            "kills": list(caught),
            "function": earned.most_common(1)[0][0],
        }

    def _holding(self, lines: Sequence[Line]) -> Sequence[Line]:
        """Without the assertions that fail on a second run, as one on an address does. Empty if a call fails."""
        blocks = self._runner.blocks
        if blocks(lines) is not None:
            return lines
        kept: list[Line] = []
        for line in lines[:_LINES_SIFTED]:
            kept += [line] if not line.text.startswith("assert ") or blocks([*kept, line]) is not None else []
        return kept if blocks(kept) is not None else []

    def _caught(self, lines: Sequence[Line], mutants: Collection[str]) -> dict[str, int]:
        """Each that the test kills, with the number of the line that fails."""
        test = self._runner.runnable(lines)
        numbers = {name: self._runner.catching_line(test, self._analysis.mutants[name]) for name in mutants}
        return {name: number for name, number in numbers.items() if number}

    def _trimmed(
        self, trial: ScenarioRun, caught: dict[str, int], wanted: set[int]
    ) -> tuple[ScenarioRun, dict[str, int]]:
        def holds(less: Expr) -> bool:
            nonlocal trial, caught
            again = self._runner.play(less)
            if not again or not again.recording.usable or again.recording.suspect:
                return False
            reached = self._runner.blocks(again.recording.lines)
            still = self._caught(again.recording.lines, caught) if reached is not None and wanted <= reached else {}
            if still.keys() == caught.keys():
                trial, caught = again, still
            return trial is again

        trim(trial.scenario, self._analysis.api, holds, _TRIAL_RUNS // (len(caught) + 2))
        return trial, caught

    def _needed(
        self, lines: Sequence[Line], catching: Collection[int], wanted: set[int]
    ) -> tuple[list[Line], set[int] | None]:
        """The lines to keep, and the blocks that they run."""
        owners = [index for index, line in enumerate(lines) for _ in line.text.split("\n")]
        chosen = {owners[number - 1] for number in catching} | {n for n, line in enumerate(lines) if not line.optional}
        # What the last call left behind says more than what the first one made.
        last_call = max(n for n, line in enumerate(lines) if not line.text.startswith("assert ") or not n)
        if not any(_says_something(lines[index]) for index in chosen if index >= last_call):
            telling = [n for n, line in enumerate(lines) if n >= last_call and _says_something(line)]
            if not telling:
                return [], None
            chosen.add(telling[0])
        reached = self._runner.blocks([lines[index] for index in sorted(chosen)])
        for extra in [index for index in range(len(lines)) if index not in chosen]:
            if reached is None or wanted <= reached:
                break
            more = self._runner.blocks([lines[index] for index in sorted({*chosen, extra})])
            if more and wanted & more - reached:
                chosen, reached = {*chosen, extra}, more
        return [lines[index] for index in sorted(chosen)], reached

    def _isolated(self, trial: ScenarioRun, lines: Sequence[Line]) -> ScenarioRun | None:
        """With only the changes to the package's state that need a fixture; None if it breaks other tests."""
        runner, state, bystanders = self._runner, self._analysis.api.subject.state, self._memory.bystanders
        test = runner.runnable(lines)
        lasting = state.lasting(trial.changed)
        others = [runner.runnable([Line(text)]) for text in bystanders]

        def run_under_fixtures() -> None:
            state.copy_deeply(lasting)
            test()

        # Not every object can be copied, such as a parser that holds a stream. What such a test leaves must do no harm.
        if lasting and not runner.passes(run_under_fixtures):
            lasting = set()
        if trial.changed - lasting and not runner.passes(lambda: [each() for each in (test, test, *others)]):
            return None
        if len(bystanders) < _BYSTANDERS and not lasting:
            bystanders.append("\n".join(line.text for line in lines))
        return replace(trial, changed=lasting)


def _says_something(line: Line) -> bool:
    return line.text.startswith(("assert ", "with pytest.")) and not _SAYS_LITTLE.match(line.text)
