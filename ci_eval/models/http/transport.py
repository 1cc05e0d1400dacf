"""One HTTP request to a model's server: no retry, no redirect, no header but ours, and a bound on size and time."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2

from ci_eval.config.access import LOOPBACK
from ci_eval.masking import SHORTEST_KEY, TELLING_PART, Secrets

MAX_REPLY_BYTES = 32 * 2**20
_CONNECT_SECONDS = 10
_USUAL_SECONDS = 30


class NoReply(Exception):
    def __init__(self, message: str, *, sent: bool, timed_out: bool = False) -> None:
        super().__init__(message)
        self.sent, self.timed_out = sent, timed_out

    @classmethod
    def after(cls, seconds: float) -> NoReply:
        return cls(f"no reply within {seconds:g} seconds; raise `timeout`", sent=True, timed_out=True)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: Any  # JSON, or else text


class HttpTransport:
    def __init__(self, url: str, secrets: Sequence[str] = (), *, verify: bool = True) -> None:
        self._secrets = list(secrets)
        usual = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "ci-eval"}
        self.client = httpx2.Client(
            headers={**usual, "Accept-Encoding": "identity"},
            follow_redirects=False,
            timeout=_USUAL_SECONDS,
            # Loading the trusted roots is slow, and plain HTTP has no use for them.
            verify=verify and url.startswith("https:"),
            trust_env=urlsplit(url).hostname not in LOOPBACK,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=256, keepalive_expiry=2),
            event_hooks={"response": [_bound]},
        )

    def send(self, url: str, headers: Mapping[str, str], body: Mapping[str, Any] | None, seconds: float) -> Response:
        """POST a body, or GET without one."""
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        request = partial(self.client.request, method, url, headers=headers, content=content)
        return self.perform(lambda timeout: request(timeout=timeout), seconds)

    def perform(self, request: Callable[[httpx2.Timeout], httpx2.Response], seconds: float) -> Response:
        """For a request that is made with `client`."""
        try:
            response = request(httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)))
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.InvalidURL) as error:
            cause = f"no connection ({self._redact(str(error))}); check the URL, and that the server is up"
            raise NoReply(cause, sent=False) from None
        except httpx2.TimeoutException:
            raise NoReply.after(seconds) from None
        except httpx2.HTTPError as error:
            raise NoReply(f"the connection broke ({self._redact(str(error))})", sent=True) from None
        text = response.content.decode(errors="replace")
        # A shorter key may be a word of the model's code. The cache and the reports hide it on their own.
        shortest = TELLING_PART if response.is_success else SHORTEST_KEY
        try:
            # Written out again so that no escape hides the key.
            parsed = json.loads(self._redact(json.dumps(json.loads(text), ensure_ascii=False), shortest))
        except (ValueError, RecursionError):
            parsed = self._redact(text)
        return Response(response.status_code, response.headers, parsed)

    def hide(self, secret: str) -> None:
        """Mask one more in all that the server says."""
        self._secrets.append(secret)

    def close(self) -> None:
        self.client.close()

    def _redact(self, text: str, shortest: int = SHORTEST_KEY) -> str:
        return Secrets.of(self._secrets.copy()).mask(text, shortest)


def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _BoundedStream(response.stream, response.request.extensions["timeout"]["read"])


class _BoundedStream(httpx2.SyncByteStream):
    """A client's time-out is for each read, so a reply that trickles would never end."""

    def __init__(self, stream: httpx2.SyncByteStream, seconds: float) -> None:
        self._stream = stream
        self._deadline = time.monotonic() + seconds

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise httpx2.ReadError(f"the reply is over {MAX_REPLY_BYTES // 2**20} MiB")
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("the reply trickles")
            yield chunk

    def close(self) -> None:
        self._stream.close()
