"""The metering proxy. A subject that calls a model itself does so from a job with no network and no key.

A listener on the job's loopback relays each request over the exec stream. Here it is checked, answered from the
cache or sent under the cap, and charged to the case.
"""

from __future__ import annotations

import json
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from ci_eval.budget import Budget
from ci_eval.models.http.wires import Unmeterable
from ci_eval.models.metering import streams
from ci_eval.models.metering.meter import LimitReached
from ci_eval.sandbox.base import Channel, Job

WORKERS = ("relay",)  # for the recipe of a job with a `Relay`
KEEP_ALIVE_SECONDS = 10.0
_MAX_REQUESTS = 10_000  # free ones included
_JSON, _STREAM = "application/json", "text/event-stream"
FOREVER = 7 * 86_400.0
_START_SECONDS = 120
_POLL_SECONDS = 0.1
# The headers that are not passed on: those of the connection, the dummy key, and those that only say which client this
# is or trace its run. Many differ in every run, so with them no reply could be shared or replayed.
_CLIENTS_OWN = re.compile(
    r"host|connection|keep-alive|te|expect|transfer-encoding|content-(?:type|length)|accept(?:-encoding|-language)?"
    r"|sec-fetch-.*|authorization|(?:x-)?api-key|anthropic-(?:version|dangerous-direct-browser-access)"
    r"|user-agent|x-stainless-.*|http-referer|x-title|x-app|originator|x-claude-code-.*|x-codex-.*"
    r"|(?:x-)?(?:client-)?(?:request|correlation|session|thread)[-_]id|idempotency-key"
    r"|traceparent|tracestate|baggage|sentry-trace|b3|x-b3-.*|x-datadog-.*|x-amzn-trace-id|langsmith-trace"
)
_CLIENTS_OWN_QUERY = ("beta", "api-version")


@dataclass(frozen=True)
class ProxyResponse:
    status: int
    body: str
    type: str = _JSON
    key: str = ""  # of the model's reply in the cache


@dataclass(frozen=True)
class ProxyRequest:
    path: str
    body: dict[str, Any] | None  # None unless it is a POST
    headers: Mapping[str, str] = field(default_factory=dict)  # those to pass on
    query: Mapping[str, str] = field(default_factory=dict)

    @property
    def streams(self) -> bool:
        return bool(self.body and self.body.get("stream"))


# Whatever it raises ends the case.
Router = Callable[[ProxyRequest], ProxyResponse]


@dataclass(frozen=True)
class _Asked:
    message: Mapping[str, Any]


@dataclass(frozen=True)
class _Answered:
    limit: LimitReached | None = None


class Relay:
    """A job with the listener in it."""

    def __init__(self, job: Job, budget: Budget) -> None:
        self.job = job
        self._budget = budget
        self._events: queue.Queue[Any] = queue.Queue(1024)
        self._closed = False
        self._keys: dict[str, str] = {}  # by the request's number
        self._abandoned: set[str] = set()
        self._listener = job.spawn("relay.model")
        self.origin = f"http://127.0.0.1:{int(self._listener.receive(_START_SECONDS)['port'])}"
        self.follow(self._listener, _Asked)

    @property
    def env(self) -> dict[str, str]:
        return {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

    @property
    def unreceived(self) -> list[str]:
        """The keys of the replies that the subject did not wait for."""
        return [key for number in self._abandoned if (key := self._keys.get(number))]

    def follow(self, channel: Channel, wrap: Callable[[dict[str, Any]], Any] = dict) -> None:
        """Make each of a worker's messages an event."""

        def read() -> None:
            while not self._closed:
                self._post(wrap(channel.receive(FOREVER)))

        self.in_background(read)

    def in_background(self, work: Callable[[], Any]) -> None:
        """Make its result an event."""

        def run() -> None:
            try:
                self._post(work())
            except Exception as error:
                self._post(error)

        threading.Thread(target=run, name="relay", daemon=True).start()

    def events(self, router: Router, seconds: float) -> Iterator[Any]:
        """Serve requests, and yield all else, until the subject has used its time. Waiting for the model is free.

        Raises what a router or a followed worker raises; after that the relay is fit only to be closed. `LimitReached`
        waits for the calls in flight, so that the meter then has them all.
        """
        requests = in_flight = 0
        held: list[Any] = []
        limit: LimitReached | None = None
        while seconds > 0:
            self._budget.check()
            started, event = time.monotonic(), None
            with suppress(queue.Empty):
                event = self._events.get(timeout=min(_POLL_SECONDS, seconds))
            seconds -= 0 if in_flight else time.monotonic() - started
            if isinstance(event, Exception):
                raise event
            if isinstance(event, _Asked) and "abandoned" in event.message:
                self._abandoned.add(str(event.message["abandoned"]))
            elif isinstance(event, _Asked):
                if (requests := requests + 1) > _MAX_REQUESTS:
                    limit = LimitReached(f"reached its limit of {_MAX_REQUESTS:,} requests for one case")
                if not limit:
                    in_flight += 1
                    self.in_background(partial(self._serve, event.message, router))
            elif isinstance(event, _Answered):
                in_flight, limit = in_flight - 1, limit or event.limit
            elif event is not None:
                held = [*held[-64:], event]
            if limit and not in_flight:
                raise limit
            # An answer waits for the calls behind it, so that none is paid for without being charged to the case.
            while held and not in_flight:
                yield held.pop(0)

    def close(self) -> None:
        self._closed = True

    def _serve(self, message: Mapping[str, Any], router: Router) -> _Answered:
        number = message.get("id")
        try:
            request = _read_request(message)
            # A client gives up on a silent server, and a call may wait minutes for its turn. JSON may start with space.
            kind, filler = (_STREAM, streams.keep_alive(request.path)) if request.streams else (_JSON, " ")
            self._listener.send({"id": number, "type": kind, "filler": filler, "every": KEEP_ALIVE_SECONDS})
            answer = router(request)
        except Unmeterable as error:
            raise error.refusal from error
        except LimitReached as limit:
            return _Answered(limit)
        self._keys[str(number)] = answer.key
        # Once filler has gone out with a 200, an error can only come inside the stream.
        late = {"late": streams.error_event(answer.body)} if request.streams and answer.type != _STREAM else {}
        self._listener.send({"id": number, "status": answer.status, "type": answer.type, "body": answer.body, **late})
        return _Answered()

    def _post(self, event: Any) -> None:
        while not self._closed:
            with suppress(queue.Full):
                self._events.put(event, timeout=1)
                return


def _read_request(message: Mapping[str, Any]) -> ProxyRequest:
    path, _, query = str(message.get("path")).partition("?")
    if message.get("method") != "POST":
        return ProxyRequest(path, None)
    try:
        body = json.loads(str(message.get("body")))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Unmeterable("its body is not a JSON object; send one")
    asked = {name: value for name, value in parse_qsl(query, keep_blank_values=True) if name not in _CLIENTS_OWN_QUERY}
    return ProxyRequest(path, body, _read_headers(message.get("headers")), asked)


def _read_headers(given: Any) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in (map(str, pair) for pair in given):
        if (value := value.strip()) and not _CLIENTS_OWN.fullmatch(name := name.lower()):
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
                raise Unmeterable(f"its header {name!r:.80} is not plain ASCII; encode it")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
    if betas := headers.get("anthropic-beta"):
        headers["anthropic-beta"] = betas.replace(" ", "")
    return headers
