"""Bounded downloads, and the cache that makes a rerun need none."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ci_eval.cache import Cache, digest, write_atomically
from ci_eval.config.tree import File
from ci_eval.errors import SetupError
from ci_eval.sources import limits

_PAUSES = (0.5, 2.0)
_STALL_SECONDS = 60
_TOTAL_SECONDS = 900


class NotFound(SetupError):
    pass


@dataclass(frozen=True)
class Download:
    data: bytes
    url: str  # after redirects


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def revision_key(revision: str) -> str:
    """A commit never changes. A branch or a tag may, so it is fetched again on another day."""
    return revision if re.fullmatch(r"[0-9a-f]{40}", revision) else time.strftime(f"{revision} %F", time.gmtime())


def cached_archive(name: str, cache: Cache, key: object, obtain: Callable[[], bytes]) -> list[File]:
    from ci_eval.sources.archive import unpack

    path = None
    with suppress(OSError):
        path = cache.folder("source") / digest(key)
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


def download(url: str, *, headers: Mapping[str, str] | None = None, ca_file: str | None = None) -> Download:
    import requests

    cause = ""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        try:
            # `identity`, since a server that calls a .tar.gz gzip-encoded would otherwise fail the hash check.
            asked = {"Accept-Encoding": "identity", **(headers or {})}
            with requests.get(url, headers=asked, stream=True, timeout=_STALL_SECONDS, verify=ca_file or True) as reply:
                cause = f"HTTP {reply.status_code}"
                if reply.status_code in (404, 410):
                    raise NotFound(f"there is nothing at {without_credentials(url)}")
                if reply.status_code == 429 or reply.status_code >= 500:
                    continue
                if not reply.ok:
                    break
                deadline = time.monotonic() + _TOTAL_SECONDS
                data = bytearray()
                for chunk in reply.iter_content(2**16):
                    data += chunk
                    if len(data) > limits.MAX_BYTES or time.monotonic() > deadline:
                        raise SetupError(
                            f"{without_credentials(url)} is over {limits.MAX_BYTES // 2**20} MiB or takes over "
                            f"{_TOTAL_SECONDS} s; use a `local` source"
                        )
                return Download(bytes(data), reply.url)
        except OSError as error:  # all of requests' errors are among these
            cause = type(error).__name__
    raise SetupError(f"cannot download {without_credentials(url)} ({cause}); check the network and the address")
