"""The folders of the `process` sandbox: prepared environments, and each job's copy of one.

Tools write their own location into what they install. A copy's name is as long as the original's, so the one can be
replaced by the other in any file, compiled ones included.
"""

from __future__ import annotations

import fcntl
import json
import os
import stat
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ci_eval.cache import write_atomically
from ci_eval.errors import SandboxError

ENVIRONMENT_PREFIX = "env-"
JOB_PREFIX = "job-"
NAME_DIGITS = 20
_KEPT = ("project", "home")
# Written last, so it also says that set-up finished.
_MANIFEST = "mentions.json"


def store(environ: Mapping[str, str]) -> Path:
    path = Path(environ.get("TMPDIR") or tempfile.gettempdir()).resolve() / f"ci-eval-{os.getuid()}"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SandboxError(
            f"cannot make {path}: {error.strerror}; set TMPDIR to a folder that you can write"
        ) from error
    if path.is_symlink() or path.stat().st_uid != os.getuid():
        raise SandboxError(f"{path} belongs to someone else; remove it, or set TMPDIR to another folder")
    return path


def claim(folder: Path, mode: int, *, make: bool = True) -> int | None:
    """Lock a folder, making it if need be, until the handle is closed or this process dies. None if it is taken."""
    while True:
        if make:
            folder.mkdir(exist_ok=True)
        elif not folder.is_dir():
            return None
        try:
            handle = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(handle, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(handle)
            return None
        with suppress(FileNotFoundError):  # its last holder may have removed it
            if os.path.samestat(os.fstat(handle), folder.stat()):
                return handle
        os.close(handle)


def is_prepared(folder: Path) -> bool:
    return (folder / _MANIFEST).exists()


def seal(folder: Path) -> None:
    """Note the files and links that mention the folder's name."""
    name = folder.name.encode()
    mentions = []
    for kept in _KEPT:
        for parent, folders, files in os.walk(folder / kept):
            for path in (Path(parent, each) for each in (*folders, *files)):
                if name in _contents(path):
                    mentions.append(str(path.relative_to(folder)))
    write_atomically(folder / _MANIFEST, json.dumps(mentions).encode())


def unseal(folder: Path) -> None:
    """So that a removal which is cut short leaves nothing that looks ready."""
    (folder / _MANIFEST).unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    mentions = json.loads((source / _MANIFEST).read_bytes())
    done = subprocess.run(["cp", "-pPR", *(source / kept for kept in _KEPT), target], capture_output=True)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace")[-500:].strip())
    for path in (target / mention for mention in mentions):
        status = path.lstat()
        contents = _contents(path).replace(source.name.encode(), target.name.encode())
        path.unlink()
        if stat.S_ISLNK(status.st_mode):
            path.symlink_to(os.fsdecode(contents))
        else:
            path.write_bytes(contents)
            path.chmod(status.st_mode)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _contents(path: Path) -> bytes:
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    return path.read_bytes() if path.is_file() else b""
