"""Runs a command against a clock that a busy machine does not advance.

The clock counts the CPU time of the command's processes, and the time in which none of them wanted a CPU. Waiting for
a turn on one is free, so an endless loop and a deadlock run into a limit while a starved test does not.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...core.processes import descendants, kill_descendants, list_folder, status_fields

# However starved it is, a command ends after this many times its limit.
WALL_FACTOR = 20
_TICK_SECONDS = 0.1
_LOG_BYTES = 2**15
_MAX_LINE_BYTES = 2**22


@dataclass
class Ran:
    status: int | None = None  # None if it ran out of time
    seconds: float = 0.0
    longest_silence: float = 0.0
    log: bytes = b""


class _Clock:
    def __init__(self, spare: Collection[int]) -> None:
        self.seconds = 0.0
        self._spare = spare
        self._cpu = 0.0
        self._read_at = time.monotonic()

    def advance(self) -> None:
        now = time.monotonic()
        if now - self._read_at < _TICK_SECONDS:
            return
        pids = descendants(self._spare)
        # User and system time, of each process and of the children that it has waited for.
        cpu = sum(int(ticks) for pid in pids for ticks in status_fields(f"/proc/{pid}")[11:15]) / os.sysconf(
            "SC_CLK_TCK"
        )
        threads = (f"/proc/{pid}/task/{name}" for pid in pids for name in list_folder(f"/proc/{pid}/task"))
        is_idle = not any(status_fields(thread)[:1] in ([b"R"], [b"D"]) for thread in threads)
        self.seconds += max(cpu - self._cpu, now - self._read_at if is_idle else 0)
        self._cpu, self._read_at = max(cpu, self._cpu), now


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    *,
    limit: float,
    silence: float,
    cwd: str | None = None,
    on_line: Callable[[bytes], bool] = lambda line: False,
    spare: Collection[int] = (),
) -> Ran:
    """`on_line` gets each line of output, and says whether it was a sign of progress, which the log leaves out."""
    reading, writing = os.pipe()
    try:
        process = subprocess.Popen(command, env=env, cwd=cwd, stdout=writing, stderr=writing, start_new_session=True)
    except OSError as error:
        os.close(reading)
        return Ran(127, log=f"cannot run {command[0]}: {error.strerror}".encode())
    finally:
        os.close(writing)
    ran, clock = Ran(), _Clock(spare)
    deadline = time.monotonic() + limit * WALL_FACTOR
    pending, heard_at = b"", 0.0
    try:
        while clock.seconds <= limit and clock.seconds - heard_at <= silence and time.monotonic() < deadline:
            status = process.poll()
            is_ready = select.select([reading], [], [], 0.02 if status is None else 0)[0]
            chunk = os.read(reading, 2**16) if is_ready else b""
            *lines, pending = (pending + chunk).split(b"\n")
            pending = pending[-_MAX_LINE_BYTES:]
            ran.longest_silence = max(ran.longest_silence, clock.seconds - heard_at)
            logged = [line + b"\n" for line in lines if not on_line(line)]
            ran.log = (ran.log + b"".join(logged))[-_LOG_BYTES:]
            if len(logged) < len(lines):
                heard_at = clock.seconds
            if status is not None and not chunk:
                ran.status = status
                break
            if is_ready and not chunk:
                time.sleep(0.002)  # it has closed its output, and is about to end
            clock.advance()
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        kill_descendants(spare)
        os.close(reading)
    ran.seconds, ran.log = clock.seconds, (ran.log + pending)[-_LOG_BYTES:]
    return ran
