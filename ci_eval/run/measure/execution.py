"""Runs the cases of several suites side by side."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Iterator, Sequence

from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.suite_run import SideName, SuiteRun
from ci_eval.run.request import Progress


def execute(runs: Sequence[SuiteRun], runner: CaseRunner, progress: Progress) -> None:
    """Every suite advances by the same share of its cases, so that a cap starves none of them."""

    def steps_of(run: SuiteRun) -> Iterator[tuple[float, SuiteRun, SideName, int]]:
        return ((index / len(run.case_set.cases), run, side, index) for side, index in run.steps())

    steps = list(heapq.merge(*map(steps_of, runs), key=lambda step: step[0]))
    done, counting = 0, threading.Lock()

    def take(step: tuple[float, SuiteRun, SideName, int]) -> None:
        nonlocal done
        _, run, side, index = step
        run.run(side, index)
        if runner.context.budget.seconds_left <= 0:
            return  # the run has stopped, and this answer was given up
        with counting:
            done += 1
            progress.advance(done, len(steps), runner.context.budget.spent)

    runner.side_by_side(take, steps)


def execute_until_current(runs: Sequence[SuiteRun], runner: CaseRunner, progress: Progress) -> list[SuiteRun]:
    """A suite whose evaluator changes its mind is judged anew on both sides. Its replies are cached by then."""
    before = [run.case_set.evaluator.revision for run in runs]
    execute(runs, runner, progress)
    stale = [run for run, revision in zip(runs, before, strict=True) if run.case_set.evaluator.revision != revision]
    if not stale:
        return list(runs)
    again = execute_until_current(
        [SuiteRun(run.name, run.case_set, run.gate, runner) for run in stale], runner, progress
    )
    return [again[stale.index(run)] if run in stale else run for run in runs]
