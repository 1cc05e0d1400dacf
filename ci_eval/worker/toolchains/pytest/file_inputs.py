"""What tests depend on besides the project's code: all that set-up made, and the other files that they open."""

from __future__ import annotations

import hashlib
import os
import re
import site
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from ...core.restore import job_folders
from ...core.watch import OPENING, Watch

# Bytecode follows from the source, and an installer's records hold the time or hashes of files that count anyway.
_DERIVED = re.compile(r".*/(__pycache__/[^/]+\.pyc|[^/]+\.dist-info/(RECORD|uv_cache\.json))")
_CHUNK = 2**22


def installation_digest(own_files: Mapping[str, str]) -> str:
    """Of all in the job but `own_files`, which are SHA-256 hashes by path. Those that set-up altered count too."""
    top, root = os.path.dirname(os.environ["HOME"]), os.getcwd()
    found = []
    for path in (path for folder in job_folders() for path in _walk(folder) if not _DERIVED.fullmatch(path)):
        if os.path.islink(path):
            contents = os.readlink(path).replace(top, "")
        elif (own := own_files.get(path.removeprefix(f"{root}/"))) and own == _hash(path, b""):
            contents = "as committed"
        else:  # each job of the `process` sandbox has its own folder's name written into its files
            contents = _hash(path, os.fsencode(top))
        found.append((path.removeprefix(top), os.lstat(path).st_mode, contents))
    # The user's own Python may be one that set-up could install into.
    for folder in (each for each in site.getsitepackages() if os.path.isdir(each) and not each.startswith(top)):
        for path in (f"{folder}/{name}" for name in os.listdir(folder) if name != "__pycache__"):
            is_package = os.path.isdir(path) and not path.endswith("-info")  # writing bytecode alters its time
            found.append((path, 0 if is_package else os.lstat(path).st_mtime_ns, ""))
    return hashlib.sha256(ascii(sorted(found)).encode()).hexdigest()


def _walk(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        yield from (f"{folder}/{name}" for name in (*folders, *names) if name != "__pycache__")


def _hash(path: str, without: bytes) -> str:
    if not os.path.isfile(path):
        return ""
    contents = hashlib.sha256()
    with suppress(PermissionError), open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            contents.update(chunk.replace(without, b"") if without else chunk)
    return contents.hexdigest()


class OpenedFiles:
    """Those of the project, apart from its Python files, that any process has opened, altered or moved so far."""

    def __init__(self, paths: Collection[str]) -> None:
        root = os.getcwd()
        self._paths = {f"{root}/{path}": path for path in paths if not path.endswith(".py")}
        self._folders = {os.path.dirname(path) for path in self._paths}
        self._opened: set[str] = set()
        self._watch = Watch(OPENING)
        for folder in self._folders:
            self._watch.add(folder)

    def update(self, restored: Iterable[str]) -> None:
        """Call it after each run, with what had to be put back. A folder that was made anew is no longer watched."""
        opened = self._watch.files()
        self._opened |= self._paths.keys() & (self._paths if opened is None else {*opened, *restored})
        if remade := self._folders.intersection(restored):
            self._opened |= {path for path in self._paths if os.path.dirname(path) in remade}

    @property
    def paths(self) -> list[str]:
        return sorted(self._paths[path] for path in self._opened)

    def close(self) -> None:
        self._watch.close()
