"""An input that many cases share and that may be large, so it is hashed once and sent to a job once."""

from __future__ import annotations

import functools
import hashlib


class StoredInput(str):
    """As text it is the hash of its bytes, which is all that a fingerprint, a cache's key or a request needs."""

    data: bytes

    def __new__(cls, data: bytes) -> StoredInput:
        stored = super().__new__(cls, hashlib.sha256(data).hexdigest())
        stored.data = data
        return stored


@functools.lru_cache(maxsize=256)
def stored_text(text: str) -> StoredInput:
    return StoredInput(text.encode(errors="replace"))


def dialect_of_file(data: bytes) -> str | None:
    """If these are the bytes of a database."""
    if data.startswith(b"SQLite format 3\0"):
        return "sqlite"
    return "duckdb" if data[8:12] == b"DUCK" and b"\0" in data[12:20] else None
