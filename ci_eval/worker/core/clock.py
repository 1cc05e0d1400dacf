"""The clock of every time limit on untrusted code, which a busy machine does not advance.

It counts the CPU time of this process's descendants, and the time in which none of them wanted a CPU. Waiting for a
turn on one is free, so an endless loop and a deadlock run into a limit while a starved test does not.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection

from .processes import descendants, list_folder, status_fields

_TICK_SECONDS = 0.05


class Clock:
    def __init__(self, spare: Collection[int] = ()) -> None:
        self._spare = spare
        self._seconds = self._cpu = self.idle_seconds = 0.0
        self._read_at = time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        if now - self._read_at < _TICK_SECONDS:
            return self._seconds
        pids = descendants(self._spare)
        # User and system time, of each process and of the children that it has waited for.
        ticks = sum(int(each) for pid in pids for each in status_fields(f"/proc/{pid}")[11:15])
        cpu = ticks / os.sysconf("SC_CLK_TCK")
        threads = (f"/proc/{pid}/task/{name}" for pid in pids for name in list_folder(f"/proc/{pid}/task"))
        is_idle = not any(status_fields(thread)[:1] in ([b"R"], [b"D"]) for thread in threads)
        # A longer gap means that this process was itself kept waiting.
        slept = min(now - self._read_at, 3 * _TICK_SECONDS) if is_idle else 0
        self.idle_seconds += max(0.0, slept - max(0.0, cpu - self._cpu))
        self._seconds += max(cpu - self._cpu, slept)
        self._cpu, self._read_at = max(cpu, self._cpu), now
        return self._seconds
