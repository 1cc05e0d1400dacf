"""Keeps what a set-up made in the cache, so that a new machine can unpack it in place of installing."""

from __future__ import annotations

import hashlib
import math
import os
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ci_eval.cache import Cache, digest

# A workflow saves the whole cache anew in each run, and GitHub keeps 10 GB of those for a repository.
MAX_BYTES = 2**30
# For one step of one recipe: those of a base and of a change.
_KEPT_FOR_A_NAME = 2
# Requirements that pin no version should get new releases some time.
_MAX_DAYS = 7
# Unpacking takes about as long as packing, and the cache must also be downloaded.
_QUICKEST_INSTALL_SECONDS = 3
_PACKING_SHARE = 0.5


class SavedSetups:
    """A key must stand for all that the set-up was given, so that no side can get what another's files made."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def find(self, key: str) -> Path | None:
        """A compressed tar file, whose checksum has been tested."""
        entry = self._cache.get("saved-set-up", digest(key))
        if not entry or time.time() - entry["made"] > _MAX_DAYS * 86400:
            return None
        with suppress(OSError), (path := self._folder / str(entry["file"])).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == entry["sha256"]:
                os.utime(path)  # pruning goes by last use
                return path
        return None

    def save(self, key: str, name: str, tar: Iterable[bytes], install_seconds: float) -> None:
        """Gives up, at a cost in step with the install's, if unpacking would be no quicker."""
        if install_seconds < _QUICKEST_INSTALL_SECONDS:
            return
        deadline, packer = time.monotonic() + install_seconds * _PACKING_SHARE, zlib.compressobj(1, wbits=31)

        def packed() -> Iterator[bytes]:
            yield from map(packer.compress, tar)
            yield packer.flush()

        self.save_packed(key, name, packed(), deadline)

    def save_packed(self, key: str, name: str, chunks: Iterable[bytes], deadline: float = math.inf) -> None:
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self._folder, prefix=".partial-") as scratch:
            partial = Path(scratch, "archive")
            with partial.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk)
                    if time.monotonic() > deadline or file.tell() > MAX_BYTES / 2:
                        return
            with partial.open("rb") as written:
                checksum = hashlib.file_digest(written, "sha256").hexdigest()
            path = partial.replace(self._folder / f"{digest(name)[:16]}-{digest(key)[:32]}.tar.gz")
            self._cache.put("saved-set-up", digest(key), {"file": path.name, "sha256": checksum, "made": time.time()})
            self._drop_oldest()

    @property
    def _folder(self) -> Path:
        return self._cache.folder("set-up-archive")

    def _drop_oldest(self) -> None:
        total, names = 0, []
        for path in sorted(self._folder.glob("*.tar.gz"), key=lambda path: -path.stat().st_mtime_ns):
            names.append(path.name.partition("-")[0])
            if names.count(names[-1]) > _KEPT_FOR_A_NAME or total + path.stat().st_size > MAX_BYTES:
                path.unlink()
            else:
                total += path.stat().st_size
