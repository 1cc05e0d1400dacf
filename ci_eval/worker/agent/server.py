"""Makes a task's workspace ready, and finds what was changed in it. It runs none of the code there."""

from __future__ import annotations

import base64
import hashlib
import os
import stat
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.files import get, put
from ..core.rpc import serve
from ..core.trees import remove
from .skipped_folders import DEPENDENCY_FOLDERS, SKIPPED_FOLDERS

# By path: the kind (`file`, `program` or `link`) and the contents in base64. None deletes.
EncodedEdits = dict[str, list[str] | None]

MAX_BYTES = 8 * 2**20
MAX_FILES = 2000
_MAX_TOUCHED = 50_000
_TOO_MANY = f"it changed over {_MAX_TOUCHED:,} files"
_MODES = {"file": "100644", "program": "100755", "link": "120000"}
_MARKS_OF_NO_WORK = {"CACHEDIR.TAG", "pyvenv.cfg"}
_BUILT = ("target", "build", "dist", ".gradle", ".nyc_output", "coverage")


class WorkspaceServer:
    def apply(self, edits: EncodedEdits) -> None:
        # Deletions first, since a file may give way to a folder of its name.
        for path, entry in sorted(edits.items(), key=lambda each: each[1] is not None):
            for parent in reversed(Path(path).parents[:-1] if entry else ()):
                if parent.is_symlink() or parent.is_file():
                    parent.unlink()
            remove(path)
            if entry:
                data = base64.b64decode(entry[1])
                put([(path, len(data), entry[0])], data)
        for path in _leaving(edits):
            remove(path)

    def read(self, paths: Sequence[str]) -> EncodedEdits:
        return {path: _encode(path) for path in paths}

    def remove_copies(self, edits: EncodedEdits, own_folders: Sequence[str], other_folder: str) -> list[str]:
        """What set-up made of the files to be edited: bytecode, installed copies, and builds that are no `own_folders`.

        Gives the copies in `other_folder`.
        """
        answers = [Answer(path, base64.b64decode(entry[1]) if entry else b"") for path, entry in edits.items()]
        names, own = {answer.name for answer in answers}, set(own_folders)
        compiled = tuple(f"{name[:-3]}." for name in names if name.endswith(".py"))
        remove(os.path.expanduser("~/.cache/go-build"))
        for folder, folders, files in os.walk("."):
            here = Path(folder)
            is_dependency = any(part in DEPENDENCY_FOLDERS for part in here.parts)
            for name in [*folders]:
                is_build = name in _BUILT and not is_dependency and str(here / name) not in own
                if is_build or (name in (".vite", ".cache") and here.name == "node_modules"):
                    folders.remove(name)
                    remove(str(here / name))
            for name in files:
                is_copy = name in names and str(here) not in own and any(each.is_in(here / name) for each in answers)
                if is_copy or (name.endswith(".pyc") and name.startswith(compiled)):
                    remove(str(here / name))
        others = (Path(folder, name) for folder, _, files in os.walk(other_folder) for name in files if name in names)
        return [os.path.relpath(path, other_folder) for path in others if any(each.is_in(path) for each in answers)]

    def commit(self, history: str) -> dict[str, dict[str, str]]:
        """Gives what `collect` needs to know of this state. `history` is a value of `History`."""
        repositories = []
        for folder, folders, files in os.walk("."):
            repositories += [f"{folder}/.git"] * (".git" in (*folders, *files))
            folders[:] = [name for name in folders if name not in SKIPPED_FOLDERS]
        is_in_one = any((folder / ".git").exists() for folder in Path.cwd().parents)
        if history == "untouched" or (history == "kept" and (repositories or is_in_one)):
            stamps = _stamps()
            return {"stamps": stamps, "blobs": {path: blob for path in stamps if (blob := _blob(path))}}
        for repository in repositories:
            remove(repository)
        settings = ("user.name=ci-eval", "user.email=ci-eval@localhost", "core.compression=0", "gc.auto=0")
        _git("init", "--quiet", "--template=", "--initial-branch=main")
        for setting in settings:
            _git("config", *setting.split("="))
        os.mkdir(".git/info")
        stamps = _stamps()
        unreadable = (f"/{path}" for path in stamps if not os.access(path, os.R_OK, follow_symlinks=False))
        Path(".git/info/exclude").write_bytes(os.fsencode("\n".join((*SKIPPED_FOLDERS, ".aider*", *unreadable, ""))))
        _git("add", "--all")
        _git("commit", "--quiet", "--allow-empty", "--no-verify", "--message=Start")
        entries = (entry.partition("\t") for entry in _git("ls-files", "-z", "--stage").split("\0") if entry)
        return {"stamps": stamps, "blobs": {path: " ".join(facts.split()[:2]) for facts, _, path in entries}}

    def collect(
        self, stamps: dict[str, str], blobs: dict[str, str], own_folders: Sequence[str] | None
    ) -> dict[str, Any]:
        """With `own_folders`, builds are no edits. Nor is what git ignores, if it is too much to take."""
        after = _stamps()
        written = sorted(path for path in stamps.keys() | after.keys() if stamps.get(path) != after.get(path))
        touched = [path for path in written if path not in blobs or path not in after or _blob(path) != blobs[path]]
        changed = [path for path in written if own_folders is None or not _is_built(path, own_folders)]
        if excess := _excess(changed, after):
            with suppress(RuntimeError):  # the agent may have removed the repository
                ignored = set(_git("ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0"))
                excess = _excess(changed := [path for path in changed if path not in ignored], after)
        found = {"touched": touched[:_MAX_TOUCHED], "excess": excess or _TOO_MANY * (len(touched) > _MAX_TOUCHED)}
        if found["excess"]:
            return found
        leaving = _leaving(changed)
        return found | {"edits": self.read([path for path in changed if path not in leaving]), "leaving": leaving}


class Answer:
    """What an edit takes out of a file. Another version of that file holds it too, if it has most of the same lines."""

    def __init__(self, path: str, shown: bytes) -> None:
        self.name = os.path.basename(path)
        self._data = get(path, MAX_BYTES) if os.path.isfile(path) else None
        self._lines = _lines(self._data or b"")
        self._taken_out = self._lines - _lines(shown)

    def is_in(self, path: Path) -> bool:
        data = get(str(path), MAX_BYTES) if path.name == self.name else None
        if not data:
            return False
        lines = _lines(data)
        return data == self._data or all(2 * len(each & lines) > len(each) for each in (self._lines, self._taken_out))


def _lines(data: bytes) -> set[bytes]:
    return {line for line in map(bytes.strip, data.splitlines()) if line}


def _git(*arguments: str) -> str:
    # Fixed dates give a fixed hash, so that requests which show it can be answered from the cache.
    env = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")
    done = subprocess.run(["git", "-c", "core.fsmonitor=false", *arguments], env=env, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"`git {arguments[0]}` failed: {' '.join(done.stderr.decode(errors='replace').split())}")
    return os.fsdecode(done.stdout)


def _stamps() -> dict[str, str]:
    """One for each file, which any write to it alters."""
    stamps = {}
    for path in _files():
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                stamps[path] = f"{status.st_size} {status.st_mode} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamps


def _blob(path: str) -> str | None:
    """Its mode and hash, as git has them."""
    if (entry := _encode(path)) is None:
        return None
    data = base64.b64decode(entry[1])
    return f"{_MODES[entry[0]]} {hashlib.sha1(b'blob %d%c%b' % (len(data), 0, data)).hexdigest()}"


def _is_built(path: str, own_folders: Collection[str]) -> bool:
    return any(folder.name in _BUILT and str(folder) not in own_folders for folder in Path(path).parents)


def _excess(changed: Sequence[str], stamps: dict[str, str]) -> str:
    size = sum(int(stamps[path].split()[0]) for path in changed if path in stamps)
    if size <= MAX_BYTES and len(changed) <= MAX_FILES:
        return ""
    limits = f"{MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB"
    return f"it changed {len(changed):,} files of {size / 2**20:.1f} MiB, over the limit of {limits}"


def _leaving(paths: Collection[str]) -> list[str]:
    root = os.getcwd()
    return [path for path in paths if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(root)]


def _files() -> Iterator[str]:
    for folder, folders, files in os.walk("."):
        prefix = f"{folder}/"[2:]
        if prefix and _MARKS_OF_NO_WORK.intersection(files):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not (name in SKIPPED_FOLDERS or name.startswith(".aider"))]
        links = [name for name in folders if os.path.islink(prefix + name)]
        if prefix.count("/") > 100:  # deeper than any project, and short of Python's limit on recursion
            folders.clear()
        yield from (prefix + name for name in (*files, *links) if not name.startswith(".aider"))


def _encode(path: str) -> list[str] | None:
    if os.path.islink(path):
        return ["link", base64.b64encode(os.fsencode(os.readlink(path))).decode()]
    if (data := get(path, MAX_BYTES)) is None:
        return None
    return ["program" if os.stat(path).st_mode & stat.S_IXUSR else "file", base64.b64encode(data).decode()]


def main() -> None:
    serve(WorkspaceServer)
