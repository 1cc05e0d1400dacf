"""Makes a task's workspace ready, and finds what was changed in it. It runs none of the code there."""

from __future__ import annotations

import base64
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

# By path: the kind (`file`, `program` or `link`) and the contents in base64. None deletes.
EncodedEdits = dict[str, list[str] | None]

MAX_BYTES = 8 * 2**20
MAX_FILES = 2000
_DEPENDENCIES = (".ci-eval", "node_modules", ".venv")
_NO_WORK = (".git", "__pycache__", ".pytest_cache", *_DEPENDENCIES)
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

    def remove_copies(self, paths: Sequence[str], own_folders: Sequence[str]) -> None:
        """What set-up made of these files: bytecode, installed copies, and the builds, which are no `own_folders`."""
        originals = {(os.path.basename(path), get(path, MAX_BYTES)) for path in paths if os.path.isfile(path)}
        names, own = {name for name, _ in originals}, set(own_folders)
        compiled = tuple(f"{name[:-3]}." for name in names if name.endswith(".py"))
        remove(os.path.expanduser("~/.cache/go-build"))
        for folder, folders, files in os.walk("."):
            here = Path(folder)
            is_dependency = any(part in _DEPENDENCIES for part in here.parts)
            for name in [*folders]:
                is_build = name in _BUILT and not is_dependency and str(here / name) not in own
                if is_build or (name in (".vite", ".cache") and here.name == "node_modules"):
                    folders.remove(name)
                    remove(str(here / name))
            for name in files:
                is_copy = (
                    name in names and str(here) not in own and (name, get(str(here / name), MAX_BYTES)) in originals
                )
                if is_copy or (name.endswith(".pyc") and name.startswith(compiled)):
                    remove(str(here / name))

    def commit(self) -> None:
        """A repository of one commit, in place of any history."""
        for folder, folders, files in os.walk("."):
            if ".git" in (*folders, *files):
                remove(f"{folder}/.git")
            folders[:] = [name for name in folders if name not in _NO_WORK]
        settings = ("user.name=ci-eval", "user.email=ci-eval@localhost", "core.compression=0", "gc.auto=0")
        # Fixed dates give a fixed hash, so that requests which show it can be answered from the cache.
        env = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")

        def git(*arguments: str) -> None:
            done = subprocess.run(["git", *arguments], env=env, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise RuntimeError(f"`git {arguments[0]}` failed: {' '.join(done.stderr.split())}")

        git("init", "--quiet", "--template=", "--initial-branch=main")
        for setting in settings:
            git("config", *setting.split("="))
        os.mkdir(".git/info")
        Path(".git/info/exclude").write_text("\n".join((*_NO_WORK, ".aider*", "")))
        git("add", "--all")
        git("commit", "--quiet", "--allow-empty", "--no-verify", "--message=Start")

    def survey(self, own_folders: Sequence[str] | None) -> dict[str, str]:
        """A stamp for each file, which any write to it alters. With `own_folders`, builds are passed over."""
        stamps = {}
        for path in _files(None if own_folders is None else set(own_folders)):
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    stamps[path] = f"{status.st_size} {status.st_mode} {status.st_mtime_ns} {status.st_ctime_ns}"
        return stamps

    def collect(self, before: dict[str, str], own_folders: Sequence[str] | None) -> dict[str, Any]:
        after = self.survey(own_folders)
        changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        size = sum(int(after[path].split()[0]) for path in changed if path in after)
        if size > MAX_BYTES or len(changed) > MAX_FILES:
            limits = f"{MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB"
            return {
                "excess": f"it changed {len(changed):,} files of {size / 2**20:.1f} MiB, over the limit of {limits}"
            }
        leaving = _leaving(changed)
        return {"edits": self.read([path for path in changed if path not in leaving]), "leaving": leaving}


def _leaving(paths: Collection[str]) -> list[str]:
    root = os.getcwd()
    return [path for path in paths if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(root)]


def _files(own_folders: Collection[str] | None) -> Iterator[str]:
    for folder, folders, files in os.walk("."):
        prefix = f"{folder}/"[2:]
        if prefix and _MARKS_OF_NO_WORK.intersection(files):
            folders.clear()
            continue
        folders[:] = [
            name
            for name in folders
            if not (name in _NO_WORK or name.startswith(".aider"))
            and not (name in _BUILT and own_folders is not None and prefix + name not in own_folders)
        ]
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
