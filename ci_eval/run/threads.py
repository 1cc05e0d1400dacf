"""Runs work on threads that a stopped run need not wait for."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable

from ci_eval.budget import Budget

# A cancelled GitHub job is killed about 7 s after its first signal, and the report is still to be written.
_GRACE_SECONDS = 2.0


def run_all(tasks: Iterable[Callable[[], object]], threads: int, budget: Budget) -> None:
    """Start the tasks in order, taking each from the iterable only when a thread is free. A task's error is raised."""
    remaining = iter(tasks)
    taking = threading.Lock()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors:
                with taking:
                    task = next(remaining, None)
                if task is None:
                    return
                task()
        except BaseException as error:
            errors.append(error)

    workers = [threading.Thread(target=work, daemon=True) for _ in range(threads)]
    for worker in workers:
        worker.start()
    give_up = None
    for worker in workers:
        while worker.is_alive() and not errors and (give_up is None or time.monotonic() < give_up):
            worker.join(0.1)
            if give_up is None and budget.seconds_left <= 0:
                give_up = time.monotonic() + _GRACE_SECONDS
    if errors:
        budget.stop("the run ended with an error")
        raise errors[0]
