"""Runs something in a child process, gathers the events that it sends, and ends it if it stalls."""

from __future__ import annotations

import json
import os
import select
import signal
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from ...core.processes import descendants, kill_descendants, list_folder, oom_kills, status_fields
from .limits import TimeLimits

_POLL = 0.05
_MAX_EVENT_BYTES = 48 * 2**20
_LOG_BYTES = 4000
# "tests" holds the last event of each test that finished; "problem" says why the run did not, if so.
Run = dict[str, Any]


def supervise(child: Callable[[int], None], limits: TimeLimits, spare: Collection[int] = ()) -> Run:
    """`child` is given the descriptor for its events."""
    kills = oom_kills()
    pid, reading, output = start(child)
    run: Run = {"tests": {}, "uncollected": {}}
    try:
        running, problem = gather(pid, reading, limits, run, spare)
    finally:
        os.close(reading)
        status = stop(pid, spare)
    if "end" not in run:
        if not problem and status == -signal.SIGPROF:
            problem = "timed out"
        elif not problem and status == -signal.SIGKILL and oom_kills() > kills:
            problem = "ran out of memory"
        elif not problem:
            problem = f"was killed by signal {-status}" if status < 0 else "ended the process"
        run["problem"] = f"{running or 'starting the tests'} {problem}"
        run["running"] = running
        run["output"] = os.pread(output, _LOG_BYTES, max(0, os.fstat(output).st_size - _LOG_BYTES)).decode(
            errors="replace"
        )
    os.close(output)
    return run


def start(child: Callable[[int], None]) -> tuple[int, int, int]:
    """Returns the process's id, and the descriptors of its events and of a file with its output."""
    reading, writing = os.pipe()
    path = f"{os.environ['CI_EVAL_SCRATCH']}/output-{os.getpid()}"
    output = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    os.unlink(path)
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            os.close(reading)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            child(writing)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    return pid, reading, output


def gather(pid: int, reading: int, limits: TimeLimits, run: Run, spare: Collection[int]) -> tuple[str | None, str]:
    """Until the end of the run. Returns the test that was running, and what went wrong if that is known."""
    running: str | None = None
    clock = _StallClock(limits.stall(None), spare)
    pending = bytearray()
    while "end" not in run:
        if not select.select([reading], [], [], _POLL)[0]:
            if _has_ended(pid):  # a child of its own holds the pipe open
                break
            if clock.has_run_out():
                return running, "timed out"
            continue
        if not (chunk := os.read(reading, 2**16)):
            break
        pending += chunk
        if len(pending) > _MAX_EVENT_BYTES:
            return running, "garbled its results"
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            try:
                event = dict(json.loads(line))
            except (ValueError, TypeError):
                return running, "garbled its results"
            if "start" in event:
                running = event["start"]
                clock = _StallClock(limits.stall(running), spare)
            elif "done" in event:
                earlier = run["tests"].get(event["done"], event)  # two tests can have one name
                run["tests"][event["done"]] = event if earlier["passed"] else earlier
                clock = _StallClock(limits.stall(None), spare)
            elif "uncollected" in event:
                run["uncollected"][event["uncollected"]] = event["log"]
            elif "fatal" in event:
                return running, event["fatal"]
            else:
                run.update(event)
    return running, ""


def stop(pid: int, spare: Collection[int] = ()) -> int:
    """Ends the process and all that it started. Returns its status, which is negative for a signal."""
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
    status = 0
    with suppress(ChildProcessError):
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    kill_descendants(spare)
    return status


def _has_ended(pid: int) -> bool:
    return status_fields(f"/proc/{pid}")[:1] == [b"Z"]


class _StallClock:
    """Counts the time in which the children all sleep, and the CPU time that they use."""

    def __init__(self, seconds: float, spare: Collection[int]) -> None:
        self._left = seconds
        self._spare = spare
        self._used: dict[int, float] | None = None
        self._last = time.monotonic()

    def has_run_out(self) -> bool:
        now = time.monotonic()
        # A longer gap means that this process was itself kept waiting.
        elapsed, self._last = min(now - self._last, 2 * _POLL), now
        used, is_awake = {}, False
        for pid in descendants(self._spare):
            if fields := status_fields(f"/proc/{pid}"):
                used[pid] = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            states = (status_fields(f"/proc/{pid}/task/{name}")[:1] for name in list_folder(f"/proc/{pid}/task"))
            is_awake = is_awake or any(state in ([b"R"], [b"D"]) for state in states)
        if self._used is not None:
            self._left -= sum(max(0, seconds - self._used.get(pid, 0)) for pid, seconds in used.items())
        if not is_awake:
            self._left -= elapsed if used else elapsed / 10  # without /proc, a busy machine looks like sleep
        self._used = used
        return self._left < 0
