"""Hides a job's stdout from the pod's log, where a cluster would keep private code and unmasked set-up output."""

from __future__ import annotations

import hashlib

_BLOCK_BYTES = 2**14


class StreamCipher:
    """SHAKE-128 of a key and a counter, since a job has only the standard library. A key serves one stream."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._blocks = 0
        self._unused = bytearray()

    def apply(self, data: bytes) -> bytes:
        """Encrypts or decrypts the next bytes."""
        size = len(data)
        while len(self._unused) < size:
            self._unused += hashlib.shake_128(self._key + self._blocks.to_bytes(8, "big")).digest(_BLOCK_BYTES)
            self._blocks += 1
        mixed = int.from_bytes(data, "little") ^ int.from_bytes(self._unused[:size], "little")
        del self._unused[:size]
        return mixed.to_bytes(size, "little")
