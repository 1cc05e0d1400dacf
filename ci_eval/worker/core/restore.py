"""Gives each case the same files and no other processes, at a cost that follows what the last case changed."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from . import sysv
from .processes import adopt_orphans, kill_descendants
from .trees import remove
from .watch import Watch

_CHUNK = 2**20


@dataclass
class _Saved:
    status: os.stat_result
    offset: int = 0  # of a file's contents in the backup
    target: str = ""  # of a link


def job_folders() -> list[str]:
    """The project, HOME and the temporary folders. The scratch folder is left to the worker."""
    top = os.environ.get("CI_EVAL_TOP") or os.environ["CI_EVAL_ROOT"]  # they differ under a `workdir`
    return [top, os.environ["HOME"], *os.environ["CI_EVAL_TEMP"].split(":")]


class RestorePoint:
    """Copies the folders' contents once, so `skip` what is large and may keep its changes, such as a build's output."""

    def __init__(self, folders: Iterable[str] | None = None, *, skip: Iterable[str] = ()) -> None:
        adopt_orphans()
        self._skip = {os.path.abspath(path) for path in skip}
        self._backup = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._size = 0
        self._watch = Watch()
        self._ipc = sysv.objects()
        self._folders: dict[str, dict[str, _Saved]] = {}
        self._modes: dict[str, int] = {}
        pending = [os.path.realpath(path) for path in (job_folders() if folders is None else folders)]
        pending = [path for path in pending if os.path.isdir(path)]
        while pending:
            pending += self._save_folder(pending.pop())

    def restore(self, spare: Collection[int] = ()) -> list[str]:
        """Kill this process's descendants except `spare`, then undo all changes. Returns the paths that had changed.

        Raises `OSError` if that is impossible, and the job must then be replaced.
        """
        kill_descendants(spare)
        sysv.remove(sysv.objects() - self._ipc)
        suspects = self._watch.changed()
        pending = sorted(self._folders if suspects is None else suspects, reverse=True)
        changed: list[str] = []
        done = set()
        while pending:  # parents first
            if (folder := pending.pop()) not in done:
                done.add(folder)
                pending += self._restore_folder(folder, changed)
        self._watch.changed()
        return changed

    def close(self) -> None:
        """Call this in a fork before it runs untrusted code. The parent's snapshot is not affected."""
        self._backup.close()
        self._watch.close()

    def _save_folder(self, folder: str) -> list[str]:
        self._watch.add(folder)
        self._modes[folder] = os.stat(folder).st_mode
        saved = self._folders[folder] = {}
        for name, status in self._list(folder).items():
            path = f"{folder}/{name}"
            saved[name] = entry = _Saved(status, self._size)
            if stat.S_ISLNK(status.st_mode):
                entry.target = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with suppress(PermissionError), open(path, "rb", buffering=0) as file:
                    while chunk := file.read(_CHUNK):
                        self._size += self._backup.write(chunk)
        inner = (f"{folder}/{name}" for name, entry in saved.items() if stat.S_ISDIR(entry.status.st_mode))
        return [path for path in inner if os.access(path, os.R_OK | os.X_OK)]

    def _restore_folder(self, folder: str, changed: list[str]) -> list[str]:
        """Returns the folders inside it that had to be made anew."""
        saved = self._folders[folder]
        mode = self._modes[folder]
        if not stat.S_ISDIR(now := os.lstat(folder).st_mode):
            raise NotADirectoryError(f"{folder} has been replaced")
        if (unlocked := now != mode or not mode & stat.S_IWUSR) and _is_ours(folder):
            os.chmod(folder, 0o700)
        # Always, as a folder that was removed and made again can have its old inode's number, but not its watch.
        self._watch.add(folder)
        found = self._list(folder)
        remade = []
        for name in found.keys() | saved.keys():
            entry, status, path = saved.get(name), found.get(name), f"{folder}/{name}"
            if entry and status and _identity(entry.status) == _identity(status):
                continue
            if not entry and any(kept.startswith(f"{path}/") for kept in self._skip):
                continue
            changed.append(path)
            remove(path)
            if entry:
                self._recreate(path, entry)
                if path in self._folders:
                    remade.append(path)
        if unlocked and _is_ours(folder):
            os.chmod(folder, mode)
        return remade

    def _recreate(self, path: str, entry: _Saved) -> None:
        status = entry.status
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(path)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(entry.target, path)
        elif stat.S_ISREG(status.st_mode):
            with open(path, "wb") as file:
                for start in range(0, status.st_size, _CHUNK):
                    size = min(_CHUNK, status.st_size - start)
                    file.write(os.pread(self._backup.fileno(), size, entry.offset + start))
            os.chmod(path, status.st_mode)
        else:  # a socket or a pipe, whose other end is gone
            return
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        entry.status = os.lstat(path)

    def _list(self, folder: str) -> dict[str, os.stat_result]:
        with os.scandir(folder) as entries:
            return {each.name: each.stat(follow_symlinks=False) for each in entries if each.path not in self._skip}


def _is_ours(path: str) -> bool:
    return os.stat(path).st_uid == os.getuid()


def _identity(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_ino,)
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
