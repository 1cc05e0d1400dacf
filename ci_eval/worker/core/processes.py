"""Finds and ends everything that a process started, however it detached itself.

This needs Linux. Elsewhere nothing is found, and callers are left with process groups.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_KILL_SECONDS = 10
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")

libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> None:
    """Keep daemons among this process's descendants. It lasts through exec, and a fork does not inherit it."""
    if sys.platform == "linux":
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def allow_inspection(allowed: bool) -> None:
    """Whether other processes of the same user can trace this one, or open its files through /proc."""
    if sys.platform == "linux":
        libc.prctl(_PR_SET_DUMPABLE, int(allowed), 0, 0, 0)


def read_kernel_file(path: str) -> bytes:
    """Empty if it is gone, as a process may be at any moment."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def status_fields(folder: str) -> list[bytes]:
    """Those after the name, in the `stat` of a process's or thread's folder."""
    return read_kernel_file(f"{folder}/stat").rpartition(b")")[2].split()


def list_folder(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def descendants(spare: Collection[int] = ()) -> list[int]:
    """Parents first, without the spared processes and theirs."""
    table: dict[int, list[int]] = {}
    if not _LISTS_CHILDREN:
        for name in filter(str.isdigit, list_folder("/proc")):
            if fields := status_fields(f"/proc/{name}"):
                table.setdefault(int(fields[1]), []).append(int(name))
    found = [os.getpid()]
    for parent in found:
        children = _children(parent) if _LISTS_CHILDREN else table.get(parent, [])
        found.extend(child for child in children if child not in spare)
    return found[1:]


def kill_descendants(spare: Collection[int] = ()) -> int:
    """Kill and reap them, and return how many there were."""
    seen: set[int] = set()
    deadline = time.monotonic() + _KILL_SECONDS
    while (found := descendants(spare)) and time.monotonic() < deadline:
        fresh = [pid for pid in found if pid not in seen]
        seen.update(fresh)
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        # The dead keep their places under the limit on processes until they are reaped, which starves a fork bomb.
        if not fresh:
            for pid in found:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
            time.sleep(0.001)
    return len(seen)


def resident_bytes(pid: int) -> int:
    """Without the pages that files back, which are shared and can be dropped."""
    fields = read_kernel_file(f"/proc/{pid}/statm").split()
    return (int(fields[1]) - int(fields[2])) * os.sysconf("SC_PAGE_SIZE") if fields else 0


def oom_kills() -> int:
    """How many processes the kernel has killed in this container for want of memory."""
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
        for line in read_kernel_file(path).splitlines():
            if line.startswith(b"oom_kill "):
                return int(line.split()[1])
    return 0


def _children(pid: int) -> list[int]:
    threads = f"/proc/{pid}/task"
    return [
        int(word) for name in list_folder(threads) for word in read_kernel_file(f"{threads}/{name}/children").split()
    ]
