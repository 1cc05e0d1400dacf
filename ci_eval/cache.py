"""Everything paid for, kept under the hash of all that determines it.

An entry is one file, written whole and then renamed, with a checksum in front. So runs can share a folder, a kill
loses nothing that was finished, and a damaged entry is only a miss.
"""

from __future__ import annotations

import copy
import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ci_eval.errors import CiEvalError, ConfigError
from ci_eval.masking import Secrets
from ci_eval.spooled import Contents, SpooledBytes

FORMAT_VERSION = 2
DEFAULT_FOLDER = ".ci-eval-cache"
_ENTRY = re.compile(r"([a-z-]+)/[0-9a-f]{2}/([0-9a-f]{64})")
_MARKER = "ci-eval-cache-format"


def digest(*parts: Any) -> str:
    """A stable hash of JSON values and bytes. The order of keys counts, as it does for a model."""
    return _hash_json(parts, sort_keys=False)


def unordered_digest(*parts: Any) -> str:
    """For values whose order of keys is known to alter nothing, and for the hashes in stored formats."""
    return _hash_json(parts, sort_keys=True)


def _hash_json(value: Any, *, sort_keys: bool) -> str:
    text = json.dumps(value, sort_keys=sort_keys, separators=(",", ":"), default=_hash_bytes)
    return hashlib.sha256(text.encode()).hexdigest()


def _hash_bytes(value: Contents) -> dict[str, str]:
    return {"sha256": value.sha256 if isinstance(value, SpooledBytes) else hashlib.sha256(value).hexdigest()}


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old contents or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
        os.chmod(name, 0o644)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Against other processes. The kernel frees the lock of one that is killed; a folder that takes none gets none."""
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)
            stack.callback(path.unlink, missing_ok=True)
        yield


def is_cache(folder: Path) -> bool:
    return (folder / _MARKER).is_file()


class Cache:
    """JSON values by kind (a short name such as "reply") and key (a `digest`). None cannot be stored."""

    def __init__(
        self, root: Path, warn: Callable[[str], None] = lambda message: None, secrets: Secrets | None = None
    ) -> None:
        self.root = root
        self.warning = ""
        self._warn = warn
        self._secrets = secrets or Secrets()
        self._store = root / f"v{FORMAT_VERSION}"
        self._computing: weakref.WeakValueDictionary[tuple[str, str], threading.RLock] = weakref.WeakValueDictionary()
        self._guard = threading.Lock()
        self._used: set[Path] = set()
        self._unstored: dict[tuple[str, str], Any] = {}
        self._claim()

    def get(self, kind: str, key: str) -> Any:
        path = self._path(kind, key)
        try:
            checksum, _, body = path.read_bytes().partition(b"\n")
            if checksum != digest(kind, key, body).encode():
                return None
            with suppress(OSError):
                os.utime(path)  # pruning goes by last use
            self._used.add(path)
            return json.loads(self._secrets.reveal(zlib.decompress(body).decode()))
        except (OSError, ValueError, KeyError, zlib.error):
            return None

    def put(self, kind: str, key: str, value: Any) -> None:
        body = zlib.compress(self._secrets.conceal(json.dumps(value)).encode(), 1)
        try:
            write_atomically(self._path(kind, key), digest(kind, key, body).encode() + b"\n" + body)
            self._used.add(self._path(kind, key))
        except OSError as error:  # a full or read-only disk must not cost the result
            is_first = not self.warning
            self.warning = (
                f"The cache in {self.root} cannot be written ({error.strerror}), so the next run will pay again; "
                "fix its permissions or its disk, or give another folder."
            )
            if is_first:
                self._warn(self.warning)

    def fetch(
        self, kind: str, key: str, compute: Callable[[], Any], lasts: Callable[[Any], bool] = lambda value: True
    ) -> Any:
        """The stored value, or `compute()` stored. Threads and runs that ask at once compute once. No error is kept.

        A value that fails `lasts` may be the machine's doing, so it is computed once more. If that one fails too, it
        is kept in memory alone, so this run agrees with itself and the next tries again.
        """
        with self._guard:
            lock = self._computing.setdefault((kind, key), threading.RLock())
        with lock:
            if (value := self._unstored.get((kind, key)) or self.get(kind, key)) is None:
                with _locked(self._store / "locks" / f"{kind}-{key}"):
                    if (value := self.get(kind, key)) is None:
                        if lasts(value := compute()) or lasts(value := compute()):
                            self.put(kind, key, value)
                        else:
                            self._unstored[kind, key] = value
            return value

    def keys(self, kind: str) -> list[str]:
        return [path.name for path in (self._store / kind).glob("*/[0-9a-f]*")]

    def remove(self, kind: str, key: str) -> None:
        with suppress(OSError):
            self._path(kind, key).unlink()

    def rename(self, kind: str, old: str, new: str) -> None:
        """Unless there is an entry under the new key already."""
        with self._guard:
            if (value := self.get(kind, old)) is not None and self.get(kind, new) is None:
                self.put(kind, new, value)
                if self._path(kind, new).exists():  # not on a full disk
                    self.remove(kind, old)

    @contextmanager
    def earlier_format(self, version: int) -> Iterator[Cache | None]:
        """Its entries, if there are any, to be revised. Those that remain then become this format's."""
        old = copy.copy(self)
        old._store, old._used = self.root / f"v{version}", set()
        if not old._store.is_dir():
            yield None
            return
        with _locked(self._store / "locks" / f"v{version}"):
            yield old
            try:
                for path in [each for each in old._store.rglob("*") if each.is_file()]:
                    if not (target := self._store / path.relative_to(old._store)).exists():
                        target.parent.mkdir(parents=True, exist_ok=True)
                        path.replace(target)
            except OSError as error:
                raise ConfigError(
                    f"the cache in {self.root} has an earlier format, and cannot be converted ({error.strerror}); "
                    "make it writable for one run, or give another folder"
                ) from error
            shutil.rmtree(old._store, ignore_errors=True)

    def folder(self, kind: str) -> Path:
        """A place for large files such as downloads. Write them with `write_atomically`, and verify them on use."""
        path = self._store / kind
        path.mkdir(parents=True, exist_ok=True)
        return path

    def export_used(self, archive: Path) -> None:
        """The entries that this run read or wrote, for another machine to `absorb`."""
        archive.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(archive, "w") as packed:
            for path in sorted(self._used.copy()):
                with suppress(FileNotFoundError):
                    packed.writestr(path.relative_to(self._store).as_posix(), path.read_bytes())

    def absorb(self, archive: Path) -> None:
        """Adds the entries that it lacks. Their checksums are tested when they are read, as ever."""
        try:
            with zipfile.ZipFile(archive) as packed:
                for entry in packed.infolist():
                    found = _ENTRY.fullmatch(entry.filename)
                    if found and entry.compress_type == zipfile.ZIP_STORED and self.get(found[1], found[2]) is None:
                        write_atomically(self._path(found[1], found[2]), packed.read(entry))
        except (OSError, zipfile.BadZipFile) as error:
            raise CiEvalError(f"{archive} cannot be added to the cache ({error})") from error

    def prune(self, unused_days: float) -> tuple[int, int]:
        """Remove what was not used for so long. Returns the number of files and of bytes."""
        oldest = time.time() - unused_days * 86400
        files = size = 0
        for folder, _, names in os.walk(self._store):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.lstat()
                    if status.st_mtime <= oldest:
                        path.unlink()
                        files, size = files + 1, size + status.st_size
        return files, size

    def _path(self, kind: str, key: str) -> Path:
        return self._store / kind / key[:2] / key

    def _claim(self) -> None:
        marker = self.root / _MARKER
        found = 0
        with suppress(OSError, ValueError):
            found = int(marker.read_text())
        if found > FORMAT_VERSION:
            raise ConfigError(
                f"the cache in {self.root} has format {found}, and this ci-eval reads up to {FORMAT_VERSION}; "
                "upgrade ci-eval or give another folder with --cache"
            )
        # Converting and pruning would take the user's own files for entries.
        if (taken := next(self.root.glob("v[0-9]"), None)) and not marker.exists():
            raise ConfigError(f"{taken} is no part of a ci-eval cache; give another folder with --cache")
        if found != FORMAT_VERSION:
            with suppress(OSError):
                is_ours_alone = not self.root.exists() or not any(self.root.iterdir())
                write_atomically(marker, f"{FORMAT_VERSION}\n".encode())
                if is_ours_alone:
                    write_atomically(self.root / ".gitignore", b"*\n")
