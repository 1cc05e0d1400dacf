"""Gathers the events that a child running pytest sends, and gives each test its own time limit."""

from __future__ import annotations

import json
import signal
from collections.abc import Callable, Collection
from typing import Any

from ...core.supervise import Child, run_child
from .limits import TimeLimits

_LOG_CHARACTERS = 4000

# "tests" holds the last event of each test that finished; "problem" says why the run did not, if so.
Run = dict[str, Any]


def run_tests(
    act: Callable[[int], None],
    limits: TimeLimits,
    spare: Collection[int] = (),
    on_test: Callable[[Run], None] | None = None,
    servers: Collection[int] = (),
) -> Run:
    """`act` runs in the child, and is given the descriptor for its events."""
    with run_child(act, limits.stall(None), spare, servers) as child:
        run = gather(child, limits, on_test)
    if "end" in run:
        return run
    problem = f"{run['running'] or 'starting the tests'} {run.get('fatal') or _explain(child)}"
    return {**run, "problem": problem, "stalled": child.stalled, "output": child.log[-_LOG_CHARACTERS:]}


def gather(child: Child, limits: TimeLimits, on_test: Callable[[Run], None] | None = None) -> Run:
    run: Run = {"tests": {}, "uncollected": {}, "running": None}
    for line in child.lines():
        try:
            event = dict(json.loads(line))
        except (ValueError, TypeError):
            event = {"fatal": "garbled its results"}
        if "start" in event:
            run["running"] = event["start"]
            child.allow(limits.stall(event["start"]))
        elif "done" in event:
            earlier = run["tests"].get(event["done"], event)  # two tests can have one name
            run["tests"][event["done"]] = event if earlier["passed"] else earlier
            child.allow(limits.stall(None))
            if on_test:
                on_test(run)
        elif "uncollected" in event:
            run["uncollected"][event["uncollected"]] = event["log"]
        else:
            run.update(event)
            if "end" in event or "fatal" in event:
                break
    return run


def _explain(child: Child) -> str:
    if child.flooded:
        return "garbled its results"
    if child.status is None or child.status == -signal.SIGPROF:
        return "timed out"
    if child.ran_out_of_memory:
        return "ran out of memory"
    return f"was killed by signal {-child.status}" if child.status < 0 else "ended the process"
