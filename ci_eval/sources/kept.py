"""Keeps downloaded sources, so that a rerun needs no network."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from ci_eval.cache import digest, write_atomically
from ci_eval.config.tree import File
from ci_eval.sources.base import Access


def revision_key(revision: str) -> str:
    """A commit never changes. A branch or a tag may, so it is fetched again on another day."""
    return revision if re.fullmatch(r"[0-9a-f]{40}", revision) else time.strftime(f"{revision} %F", time.gmtime())


def cached_archive(name: str, access: Access, key: object, obtain: Callable[[], bytes]) -> list[File]:
    from ci_eval.sources.archive import unpack

    path = None
    with suppress(OSError):
        path = access.cache.folder("source") / digest(key, access.is_anonymous)
        checksum, _, data = path.read_bytes().partition(b"\n")
        if checksum == _checksum(path.name, data):
            with suppress(OSError):
                os.utime(path)  # pruning goes by last use
            return unpack(name, data)
    data = obtain()
    files = unpack(name, data)  # first, so that an error page is not kept
    if path:
        with suppress(OSError):
            write_atomically(path, _checksum(path.name, data) + b"\n" + data)
    return files


def _checksum(key: str, data: bytes) -> bytes:
    return f"{key}:{hashlib.sha256(data).hexdigest()}".encode()
