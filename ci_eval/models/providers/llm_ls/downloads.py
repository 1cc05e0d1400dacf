"""Files that llm-ls needs. The host fetches them once, as a job has no network."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress

from ci_eval.cache import Cache, digest, write_atomically
from ci_eval.errors import SetupError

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


def download(url: str, fix: str, key: str = "") -> bytes:
    """Releases and the Hub redirect to their storage. The client drops the key when the host changes."""
    import httpx2

    headers = {"Authorization": f"Bearer {key}"} if key else {}
    cause = ""
    for _ in range(3):
        try:
            with httpx2.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
                cause = f"HTTP {response.status_code}"
                if response.status_code >= 500:
                    continue
                if response.status_code != 200:
                    break
                data = bytearray()
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > MAX_BYTES:
                        raise SetupError(f"{url} is over {MAX_BYTES // 2**20} MiB; {fix}")
                return bytes(data)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = str(error) or type(error).__name__
    raise SetupError(f"cannot download {url} ({cause}); {fix}")
