"""Bytes that wait in a temporary file. A plan needs only their hash, and most runs end with the plan."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import tempfile
import threading

_WRITING = threading.Lock()


@functools.cache
def _spool() -> int:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    atexit.register(file.close)
    return file.fileno()


class SpooledBytes:
    """Equal to the bytes that it stands for, and has their `digest`."""

    def __init__(self, data: bytes) -> None:
        self.sha256, self._size = hashlib.sha256(data).hexdigest(), len(data)
        with _WRITING, open(_spool(), "ab", closefd=False) as file:
            self._offset = file.tell()
            file.write(data)

    def __bytes__(self) -> bytes:
        return os.pread(_spool(), self._size, self._offset)

    def __eq__(self, other: object) -> bool:
        return self.sha256 == other.sha256 if isinstance(other, SpooledBytes) else bytes(self) == other

    def __hash__(self) -> int:
        return hash(bytes(self))


Contents = bytes | SpooledBytes
