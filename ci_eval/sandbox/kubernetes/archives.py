"""The compressed tar files from which a pod gets its files, in place of an image."""

from __future__ import annotations

import gzip
import io
import os
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ci_eval.config.tree import File
from ci_eval.errors import SandboxError

_CHUNK_BYTES = 2**18


class Archive:
    """An open file, so it outlasts a pruning of the cache. Many threads may read it at once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def chunks(self) -> Iterator[bytes]:
        return (os.pread(self._file.fileno(), _CHUNK_BYTES, start) for start in range(0, self.size, _CHUNK_BYTES))


class Archives:
    """Those of one run. They have no names, so nothing stays if it is killed."""

    def __init__(self) -> None:
        self._files: list[IO[bytes]] = []
        self._adding = threading.Lock()

    def of_tar(self, chunks: Iterable[bytes]) -> Archive:
        with self._writing() as (file, packed):
            packed.writelines(chunks)
        return Archive(file)

    def of_files(self, files: Iterable[File], folder: str = "") -> Archive:
        with self._writing() as (file, packed), tarfile.open(fileobj=packed, mode="w|") as archive:
            for each in files:
                entry, data = tarfile.TarInfo(folder + each.path), each.data
                entry.mode, entry.mtime = 0o755 if each.executable else 0o644, int(time.time())
                if each.is_link:
                    entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(data)
                else:
                    entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return Archive(file)

    def of_path(self, path: Path) -> Archive:
        return Archive(self._keep(path.open("rb")))

    def close(self) -> None:
        with self._adding:
            while self._files:
                self._files.pop().close()

    def _keep(self, file: IO[bytes]) -> IO[bytes]:
        with self._adding:
            self._files.append(file)
        return file

    @contextmanager
    def _writing(self) -> Iterator[tuple[IO[bytes], gzip.GzipFile]]:
        try:
            file = self._keep(tempfile.TemporaryFile())  # noqa: SIM115
            with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1) as packed:
                yield file, packed
            file.flush()
        except (OSError, ValueError) as error:
            raise SandboxError(f"cannot keep a set-up on this machine: {error}; check TMPDIR's free space") from error
