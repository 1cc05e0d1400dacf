"""Runs a function in a fork, with a deadline. Its result has a pipe of its own, apart from what it prints."""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..core.command import Tail
from ..core.processes import allow_inspection, kill_descendants, oom_kills

MAX_RESULT_BYTES = 16 * 2**20
MAX_STRETCH = 4  # of a time limit, on a busy machine
_LOG_BYTES = 2**14
_CHUNK = 2**16


def run_forked(act: Callable[[int], dict[str, Any]], timeout: float) -> dict[str, Any]:
    """Returns `log`, and either the fork's `report` as JSON text or a `problem`."""
    (results, their_results), (printed, their_prints) = os.pipe(), os.pipe()
    kills_before = oom_kills()
    pid = os.fork()
    if not pid:
        _be_the_fork(act, their_results, their_prints, (results, printed))
    os.close(their_results)
    os.close(their_prints)
    report, log = Tail(MAX_RESULT_BYTES), Tail(_LOG_BYTES)
    streams = {results: report, printed: log}
    started = time.monotonic()
    status = None
    # Not until the pipes close, as a stray child may hold them open.
    while (
        status is None and not report.data.endswith(b"\n") and not report.truncated and _has_time(pid, started, timeout)
    ):
        _drain(streams, 0.02 if streams else 0.001)
        done, code = os.waitpid(pid, os.WNOHANG)
        status = os.waitstatus_to_exitcode(code) if done else None
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    if status is None:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    kill_descendants()
    while _drain(streams, 0):
        pass
    os.close(results)
    os.close(printed)
    ended = {"log": log.data.decode(errors="replace")}
    if report.truncated:
        return ended | {"problem": f"its result is over {MAX_RESULT_BYTES // 2**20} MiB"}
    if report.data.endswith(b"\n") and report.data.isascii():
        return ended | {"report": report.data.decode()}
    return ended | {"problem": _explain(status, timeout, oom_kills() > kills_before)}


def _has_time(pid: int, started: float, timeout: float) -> bool:
    """Waiting for a busy core is not the code's fault, and a time-out is cached as a wrong answer."""
    elapsed = time.monotonic() - started
    if timeout <= elapsed < MAX_STRETCH * timeout:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/schedstat") as counts:
            elapsed -= int(counts.read().split()[1]) / 1e9
    return elapsed < timeout


def _explain(status: int | None, timeout: float, ran_out: bool) -> str:
    if status is None:
        return f"it timed out after {timeout:g} s"
    if status == -signal.SIGKILL:
        return "it ran out of memory" if ran_out else "it was killed, as happens when it runs out of memory"
    if status < 0:
        return f"it crashed ({signal.strsignal(-status)})"
    return f"it exited with status {status} before it returned"


def _drain(streams: dict[int, Tail], wait: float) -> bool:
    ready, _, _ = select.select(list(streams), [], [], wait)
    for handle in ready:
        if chunk := os.read(handle, _CHUNK):
            streams[handle].add(chunk)
        else:
            del streams[handle]
    return bool(ready)


def _be_the_fork(act: Callable[[int], dict[str, Any]], results: int, prints: int, others: tuple[int, ...]) -> None:
    try:
        pid = os.getpid()
        os.setsid()
        allow_inspection(True)
        os.dup2(prints, 1)
        os.dup2(prints, 2)
        for handle in (prints, *others):
            os.close(handle)
        # Taken now, as the code may replace them.
        encode, write, own_pid = json.JSONEncoder().encode, os.write, os.getpid
        report = act(results)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        rest = memoryview(encode(report).encode() + b"\n")
        while rest and own_pid() == pid:
            rest = rest[write(results, rest) :]
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
