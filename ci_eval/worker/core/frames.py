"""The stream between the host and a job's init process: each frame is a JSON header and some bytes."""

from __future__ import annotations

import json
import struct
from typing import Any

_SIZES = struct.Struct(">II")
MAX_FRAME_BYTES = 512 * 2**20

Frame = tuple[dict[str, Any], bytes]


def pack(header: dict[str, Any], body: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    return _SIZES.pack(len(text), len(body)) + text + body


class Unpacker:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that this chunk completes. Raises `ValueError` if the stream is garbled."""
        self._pending += chunk
        frames = []
        while len(self._pending) >= _SIZES.size:
            header_size, body_size = _SIZES.unpack_from(self._pending)
            middle = _SIZES.size + header_size
            end = middle + body_size
            if end > MAX_FRAME_BYTES:
                raise ValueError("a frame is too large")
            if len(self._pending) < end:
                break
            frames.append((json.loads(self._pending[_SIZES.size : middle]), bytes(self._pending[middle:end])))
            del self._pending[:end]
        return frames
