"""What a script did to files: their contents, kinds, modes, links and times."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import posixpath
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

Entry = dict[str, Any]

_MAX_BYTES = 16 * 2**20
_MAX_NESTING = 4
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_BROKEN = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
# A file with a time this near has it from being written, and not from a `touch -d`.
_RECENT_SECONDS = 30


class TooLarge(Exception):
    pass


@dataclass
class Snapshot:
    """Of the project and HOME, by paths from the script's folder. Temporary folders are the script's own business."""

    entries: dict[str, Entry] = field(default_factory=dict)
    times: dict[str, int] = field(default_factory=dict)  # of the files, in nanoseconds
    taken: float = field(default_factory=time.time)

    @classmethod
    def take(cls, folder: Path, *, skip: Path, backdate: bool = False) -> Snapshot:
        """With `backdate`, new files all get one earlier time, so that any later write shows."""
        snapshot, reader = cls(), _Reader()
        linked: dict[int, list[str]] = {}
        for name, path, status in _walk(folder.absolute(), skip.absolute()):
            entry: Entry = {"mode": f"{stat.S_IMODE(status.st_mode):o}"}
            if backdate and abs(status.st_mtime - snapshot.taken) < _RECENT_SECONDS:
                os.utime(path, (int(snapshot.taken) - 1,) * 2, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                entry = {"link": _text(os.fsencode(os.readlink(path)))}
            elif stat.S_ISREG(status.st_mode):
                with _opened_up(path, status), open(path, "rb") as file:
                    entry["text"] = reader.read(file)
                snapshot.times[name] = path.lstat().st_mtime_ns
                linked.setdefault(status.st_ino, []).append(name)
            elif not stat.S_ISDIR(status.st_mode):
                entry["kind"] = stat.filemode(status.st_mode)[0]
            snapshot.entries[name] = entry
        for first, *others in map(sorted, linked.values()):
            for name in others:
                snapshot.entries[name]["hard link"] = first
        return snapshot

    def since(self, before: Snapshot) -> dict[str, Any]:
        """`changed` has what each was before, or None if it is new. `touched` changed only in their time."""
        known, after = {each // 10**9 for each in before.times.values()}, dict(self.entries)
        for name, nanoseconds in self.times.items():
            if (seconds := nanoseconds // 10**9) not in known and not before.taken - 2 <= seconds <= self.taken + 1:
                after[name] = after[name] | {"modified": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))}
        names = sorted(before.entries.keys() | after.keys())
        changed = [name for name in names if after.get(name) != before.entries.get(name)]
        touched = {name for name in self.times if self.times[name] != before.times.get(name)}
        return {
            "files": {name: each["text"] for name, each in after.items() if "text" in each},
            "entries": {name: _without_text(each) for name, each in after.items()},
            "changed": {
                name: _without_text(before.entries[name]) if name in before.entries else None for name in changed
            },
            "touched": sorted(touched.difference(changed)),
        }


def _without_text(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if key != "text"}


def contents(file: IO[bytes]) -> Any:
    file.seek(0)
    return _Reader().read(file)


class _Reader:
    """An archive is given by what it holds, as its bytes also depend on the time and on the program that made it."""

    def __init__(self) -> None:
        self._left = _MAX_BYTES

    def read(self, file: IO[bytes], depth: int = 0) -> Any:
        data = file.read(self._left + 1)
        if (left := self._left - len(data)) < 0:
            raise TooLarge(f"its output or its files are over {_MAX_BYTES // 2**20} MiB")
        self._left = left
        with suppress(*_BROKEN):
            if depth < _MAX_NESTING and (unpacked := self._unpack(data, depth + 1)):
                return unpacked
        return _text(data)

    def _unpack(self, data: bytes, depth: int) -> dict[str, Any] | None:
        source = io.BytesIO(data)
        if module := next((each for mark, each in _COMPRESSIONS.items() if data.startswith(mark)), None):
            return {module.__name__: self.read(module.open(source), depth)}
        if data.startswith(b"PK\3\4"):
            with zipfile.ZipFile(source) as zipped:
                return {"zip": {name: self.read(zipped.open(name), depth) for name in sorted(zipped.namelist())}}
        if data[257:262] == b"ustar":
            with tarfile.open(fileobj=source, mode="r:") as tar:
                members = {posixpath.normpath(each.name): self._member(tar, each, depth) for each in tar}
            return {"tar": {_text(os.fsencode(name)): members[name] for name in sorted(members) if name != "."}}
        return None

    def _member(self, tar: tarfile.TarFile, member: tarfile.TarInfo, depth: int) -> Entry:
        if member.issym():
            return {"link": member.linkname}
        file = tar.extractfile(member) if member.isfile() else None
        return {"mode": f"{member.mode:o}", "text": file and self.read(file, depth)}


def _walk(folder: Path, skip: Path) -> Iterator[tuple[str, Path, os.stat_result]]:
    """A folder's name ends in a slash."""

    def below(path: Path, name: str) -> Iterator[tuple[str, Path, os.stat_result]]:
        is_folder = stat.S_ISDIR((status := path.lstat()).st_mode)
        yield _text(os.fsencode(name)) + "/" * is_folder, path, status
        if is_folder:
            with _opened_up(path, status):
                for inner in sorted(set(path.iterdir()) - {skip}):
                    yield from below(inner, "." if inner == folder else posixpath.normpath(f"{name}/{inner.name}"))

    yield from below(folder.parent, "..")
    yield from below(Path.home(), "~")


@contextmanager
def _opened_up(path: Path, status: os.stat_result) -> Iterator[None]:
    """A script may take away the right to read."""
    needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400
    if is_locked := status.st_mode & needed != needed:
        path.chmod(status.st_mode | needed)
    yield
    if is_locked:
        path.chmod(status.st_mode)


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
