"""The metering proxy. A subject that calls a model itself does so from a job with no network and no key.

A listener on the job's loopback relays each request over the exec stream. Here it is checked, answered from the
cache or sent under the cap, and charged to the case.
"""

from __future__ import annotations

import json
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ci_eval.budget import Budget
from ci_eval.cache import digest
from ci_eval.errors import ProviderError
from ci_eval.models.base import Finish, Reply, receipts_of
from ci_eval.models.http.upstream import Exchange, Upstream
from ci_eval.models.http.wires import Body, Unmeterable, Wire
from ci_eval.results import Spend
from ci_eval.sandbox.base import Channel, Job

WORKERS = ("relay",)  # for the recipe of a job with a `Relay`
MAX_CALLS_PER_CASE = 200
FOREVER = 7 * 86_400.0
_START_SECONDS = 120
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ProxyResponse:
    status: int
    body: str
    type: str = "application/json"


class CallMeter:
    """One case's calls."""

    def __init__(self, upstream: Upstream | None, sample: str) -> None:
        self._upstream = upstream
        self._sample = sample
        self._asked: Counter[str] = Counter()
        self._replies: list[Reply] = []
        self._lock = threading.Lock()

    def ask(self, url: str, body: Body, wire: Wire) -> Exchange:
        assert self._upstream
        with self._lock:
            # A program that sends one request twice wants two samples.
            self._asked[key := digest(url, body)] += 1
            sample = f"{self._sample}#{self._asked[key]}"
        exchange = self._upstream.exchange(url, body, wire, sample)
        self._replies.append(exchange.reply)
        return exchange

    def reply(self, text: str, finish: Finish = Finish.COMPLETE, detail: str = "") -> Reply:
        """The subject's answer, at the cost of its calls. If it has none, the model's last reply may say why."""
        cost = sum((each.cost for each in self._replies), Spend())
        reply = Reply(text=text, finish=finish, detail=detail, cost=cost, receipts=receipts_of(self._replies))
        if self._replies and not text.strip() and (last := self._replies[-1]).finish is not Finish.COMPLETE:
            is_cause = finish is Finish.COMPLETE or last.finish is not Finish.TRUNCATED
            return replace(reply, finish=last.finish, detail=last.detail) if is_cause else reply
        return reply


# Answers (path, JSON body, or None for a GET). Whatever it raises ends the case.
Router = Callable[[str, dict[str, Any] | None], ProxyResponse]


@dataclass(frozen=True)
class _Request:
    message: Mapping[str, Any]


class _Answered:
    pass


class Relay:
    """A job with the listener in it."""

    def __init__(self, job: Job, budget: Budget) -> None:
        self.job = job
        self._budget = budget
        self._events: queue.Queue[Any] = queue.Queue(1024)
        self._closed = False
        self._listener = job.spawn("relay.model")
        self.origin = f"http://127.0.0.1:{int(self._listener.receive(_START_SECONDS)['port'])}"
        self.follow(self._listener, _Request)

    @property
    def env(self) -> dict[str, str]:
        return {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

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

        Raises what a router or a followed worker raises; after that the relay is fit only to be closed.
        """
        calls = in_flight = 0
        held: list[Any] = []
        while seconds > 0:
            self._budget.check()
            started, event = time.monotonic(), None
            with suppress(queue.Empty):
                event = self._events.get(timeout=min(_POLL_SECONDS, seconds))
            seconds -= 0 if in_flight else time.monotonic() - started
            if isinstance(event, Exception):
                raise event
            if isinstance(event, _Request):
                if (calls := calls + 1) > MAX_CALLS_PER_CASE:
                    raise ProviderError(f"one case made over {MAX_CALLS_PER_CASE} calls; make fewer", lasting=True)
                in_flight += 1
                self.in_background(partial(self._serve, event.message, router))
            elif isinstance(event, _Answered):
                in_flight -= 1
            elif event is not None:
                held = [*held[-64:], event]
            # An answer waits for the calls behind it, so that none is paid for without being charged to the case.
            while held and not in_flight:
                yield held.pop(0)

    def close(self) -> None:
        self._closed = True

    def _serve(self, request: Mapping[str, Any], router: Router) -> _Answered:
        try:
            body = None if request.get("method") == "GET" else _read_body(str(request.get("body")))
            answer = router(str(request.get("path")).partition("?")[0], body)
        except Unmeterable as error:
            raise ProviderError(f"a request to the model was refused: {error}", lasting=True) from error
        self._listener.send(
            {"id": request.get("id"), "status": answer.status, "type": answer.type, "body": answer.body}
        )
        return _Answered()

    def _post(self, event: Any) -> None:
        while not self._closed:
            with suppress(queue.Full):
                self._events.put(event, timeout=1)
                return


def _read_body(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Unmeterable("its body is not a JSON object; send one")
    return body
