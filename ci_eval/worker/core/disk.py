"""The limit on what a job writes. Docker has none of its own on the usual file systems."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from .processes import descendants, list_folder

# Another program that frees space can hide a job's writing from the cheap check.
_RECOUNT_SECONDS = 20
_BLOCK = 4096


class DiskWatch:
    """Counting a job's files is slow, so it is done only when the whole disk has lost as much as the job has left."""

    def __init__(self, folders: list[str], limit: int) -> None:
        self._folders = folders
        self._limit = limit
        self._since = time.time_ns()
        self._allowance = limit
        self._free = self._free_bytes()
        self._counted = time.monotonic()

    def exceeded(self) -> bool:
        free, before = self._free_bytes(), self._free
        self._free = free
        self._allowance -= max(0, before - free)
        if self._allowance > 0 and time.monotonic() - self._counted < _RECOUNT_SECONDS:
            return False
        used = sum(size for size, _ in self._written()) + _deleted_but_open()
        self._allowance = max(self._limit - used, self._limit // 64)
        self._counted = time.monotonic()
        return used >= self._limit

    def make_room(self) -> None:
        """Remove the largest new files, down to half the limit."""
        written = sorted(self._written())
        used = sum(size for size, _ in written)
        while written and used > self._limit // 2:
            size, path = written.pop()
            with suppress(OSError):
                os.unlink(path)
                used -= size

    def _free_bytes(self) -> int:
        status = os.statvfs(self._folders[0])
        return status.f_bfree * status.f_frsize

    def _written(self) -> Iterator[tuple[int, str]]:
        pending = list(self._folders)
        while pending:
            if (path := pending.pop()) in ("/proc", "/sys"):
                continue
            try:
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    if status.st_mode & 0o500 != 0o500:
                        os.chmod(path, status.st_mode | 0o500)
                    pending.extend(os.path.join(path, name) for name in os.listdir(path))
                if status.st_ctime_ns >= self._since:
                    yield max(status.st_blocks * 512, _BLOCK), path
            except OSError as error:
                if error.errno == errno.ENAMETOOLONG:  # too deep to count, so it could hold anything
                    yield self._limit, path


def _deleted_but_open() -> int:
    sizes = {}
    for pid in descendants():
        for name in list_folder(f"/proc/{pid}/fd"):
            with suppress(OSError):
                status = os.stat(f"/proc/{pid}/fd/{name}")
                if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())
