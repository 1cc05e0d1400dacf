"""The one way to fetch a file: bounded in size and time, and tried again if the network or the server fails."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

from ci_eval.errors import Outage, SetupError
from ci_eval.masking import without_logins

MAX_BYTES = 512 * 2**20
_ATTEMPTS = 3
_FIRST_PAUSE_SECONDS = 0.75
_STALL_SECONDS = 60
_TOTAL_SECONDS = 900


class NotFound(SetupError):
    pass


class _Refused(Outage):
    """Asking again at once will not help. A later run may, as hosts also answer so to too many requests."""


@dataclass(frozen=True)
class Download:
    data: bytes
    url: str  # after redirects


def download(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    ca_file: str | None = None,
    fix: str = "check the network and the address",
) -> Download:
    """A redirect to another host drops the `Authorization` header."""
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

    retrying = Retrying(
        retry=retry_if_exception(lambda error: type(error) is Outage),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(_FIRST_PAUSE_SECONDS),
        reraise=True,
    )
    return retrying(_attempt, url, headers or {}, ca_file, fix)


def _attempt(url: str, headers: Mapping[str, str], ca_file: str | None, fix: str) -> Download:
    import ssl

    import httpx2

    shown, deadline, data = without_logins(url), time.monotonic() + _TOTAL_SECONDS, bytearray()
    try:
        with httpx2.stream(
            "GET",
            url,
            headers={"Accept-Encoding": "identity", **headers},
            follow_redirects=True,
            timeout=_STALL_SECONDS,
            verify=ssl.create_default_context(cafile=ca_file) if ca_file else True,
        ) as reply:
            if (status := reply.status_code) in (404, 410):
                raise NotFound(f"there is nothing at {shown} (HTTP {status}); {fix}")
            if not reply.is_success:
                error = Outage if status == 429 or status >= 500 else _Refused
                raise error(f"cannot download {shown} (HTTP {status}); {fix}")
            # Raw, since a server that calls a .tar.gz gzip-encoded would otherwise fail the hash check.
            for chunk in reply.iter_raw(2**16):
                data += chunk
                if len(data) > MAX_BYTES or time.monotonic() > deadline:
                    limits = f"over {MAX_BYTES // 2**20} MiB or takes over {_TOTAL_SECONDS} s"
                    raise SetupError(f"{shown} is {limits}; give a local copy")
            return Download(bytes(data), str(reply.url))
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise Outage(f"cannot download {shown} ({type(error).__name__}); {fix}") from None
