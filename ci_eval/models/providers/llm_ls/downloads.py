"""Files that llm-ls needs. The host fetches them once, as a job has no network."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress

from ci_eval.cache import Cache, digest, write_atomically

MAX_BYTES = 256 * 2**20


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def kept_file(cache: Cache, key: object, obtain: Callable[[], bytes]) -> bytes:
    """What `obtain` gave before, unless that was lost or damaged."""
    name = digest(key)
    with suppress(OSError):
        path = cache.folder("llm-ls") / name
        if sha256(data := path.read_bytes()) == cache.get("checksum", name):
            path.touch()  # pruning goes by last use
            return data
    data = obtain()
    with suppress(OSError):
        write_atomically(cache.folder("llm-ls") / name, data)
        cache.put("checksum", name, sha256(data))
    return data
