"""The one way to fetch a file: bounded in size and time, and tried again if the network fails."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from ci_eval.errors import SetupError

MAX_BYTES = 512 * 2**20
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


def download(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    ca_file: str | None = None,
    fix: str = "check the network and the address",
) -> Download:
    """A redirect to another host drops the `Authorization` header."""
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
                    raise NotFound(f"there is nothing at {without_credentials(url)} (HTTP {reply.status_code}); {fix}")
                if reply.status_code == 429 or reply.status_code >= 500:
                    continue
                if not reply.ok:
                    break
                deadline = time.monotonic() + _TOTAL_SECONDS
                data = bytearray()
                for chunk in reply.iter_content(2**16):
                    data += chunk
                    if len(data) > MAX_BYTES or time.monotonic() > deadline:
                        raise SetupError(
                            f"{without_credentials(url)} is over {MAX_BYTES // 2**20} MiB or takes over "
                            f"{_TOTAL_SECONDS} s; give a local copy"
                        )
                return Download(bytes(data), reply.url)
        except OSError as error:  # all of requests' errors are among these
            cause = type(error).__name__
    raise SetupError(f"cannot download {without_credentials(url)} ({cause}); {fix}")
