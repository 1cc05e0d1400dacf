"""Runs trials side by side under the one budget."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Iterator, Sequence
from functools import partial

from ci_eval.run.lab import Lab
from ci_eval.run.request import Progress
from ci_eval.run.threads import run_all
from ci_eval.run.trial import SideName, Trial


def execute(trials: Sequence[Trial], lab: Lab, progress: Progress) -> None:
    """Every suite advances by the same share of its cases, so that a cap starves none of them."""
    steps = list(heapq.merge(*map(_steps, trials), key=lambda step: step[0]))
    counting = threading.Lock()
    done = 0

    def take(trial: Trial, side: SideName, index: int) -> None:
        nonlocal done
        trial.run(side, index, lab)
        with counting:
            done += 1
            progress.advance(done, len(steps), lab.context.budget.spent)

    tasks = (partial(take, trial, side, index) for _, trial, side, index in steps)
    run_all(tasks, min(lab.threads, len(steps)), lab.context.budget)


def _steps(trial: Trial) -> Iterator[tuple[float, Trial, SideName, int]]:
    return ((index / len(trial.cases), trial, side, index) for side, index in trial.pending())
