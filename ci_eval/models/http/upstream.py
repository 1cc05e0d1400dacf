"""The one way to a model's server: through the cache, under the cap, with bounded retries."""

from __future__ import annotations

import math
import random
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ci_eval.budget import Reservation
from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, ProviderError
from ci_eval.models.base import Reply
from ci_eval.models.http.breaker import Breaker
from ci_eval.models.http.failures import Failure, classify
from ci_eval.models.http.service import Service, read_key
from ci_eval.models.http.wires import Body, Wire, read_usage, worst_usage
from ci_eval.models.metering.prices import FREE, Price, Usage
from ci_eval.models.replies.stored import load_reply, store_reply
from ci_eval.results import Spend

if TYPE_CHECKING:
    from ci_eval.models.http.transport import HttpTransport, Response

FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 120
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Exchange:
    """A reply that can be judged, and the server's own words for it."""

    reply: Reply
    status: int
    body: Any


class Upstream:
    def __init__(self, name: str, service: Service, context: RunContext) -> None:
        self.service = service
        self._name = name
        self._key = read_key(service.options.api_key_env, context.environ, name)
        self._budget, self._cache = context.budget, context.cache
        self._places = threading.Semaphore(service.options.concurrency)
        self._breaker = Breaker()
        self._lock = threading.Lock()
        self._transport: HttpTransport | None = None
        self._not_before = 0.0
        # What the server was seen to add to a prompt beyond our bound, such as a hidden system message.
        self._hidden_tokens = 0
        if service.model and self._budget.cap.usd is not None and service.price({}) is None:
            raise ConfigError(self._no_price(service.model))

    def exchange(self, url: str, body: Body, wire: Wire, sample: str) -> Exchange:
        """Raises `Unmeterable` before anything is sent."""

        def compute() -> dict[str, Any]:
            new = self._call(url, body, wire)
            return store_reply(new.reply) | {"status": new.status, "body": new.body}

        key = digest(url, body, sample)
        kept = self._cache.fetch("exchange", key, compute)
        return Exchange(load_reply(kept, key), kept["status"], kept["body"])

    def check(self) -> None:
        """Raise if the server is being left alone, so that no job is started only to learn that."""
        self._breaker.check()

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _call(self, url: str, body: Body, wire: Wire) -> Exchange:
        worst = worst_usage(body, wire)
        price = self.service.price(body)
        if price is None and self._budget.cap.usd is not None:
            raise ProviderError(self._no_price(str(body.get("model"))), lasting=True)
        with self._places:
            self._budget.check()
            self._breaker.admit()
            started, attempts = time.monotonic(), 0
            while True:
                self._budget.sleep(max(0.0, self._not_before - time.monotonic()))
                outcome = self._attempt(url, body, wire, worst, price or FREE)
                if isinstance(outcome, Exchange):
                    self._breaker.succeeded()
                    return outcome
                attempts += 1
                too_long = (outcome.wait or 0) > _LONGEST_WAIT_SECONDS
                if not outcome.retry or too_long or attempts > self.service.options.retries:
                    tried = f" {attempts} times" if attempts > 1 else ""
                    tried += f", and asks for a wait of {outcome.wait:.0f} seconds" if too_long else ""
                    message = f"the model `{self._name}` at {self.service.url} failed{tried}: {outcome.message}"
                    error = ProviderError(message, lasting=outcome.lasting)
                    rest = math.inf if outcome.for_all else outcome.wait if too_long else None
                    self._breaker.failed(error, started, rest=rest)
                    raise error
                if outcome.wait is None:
                    self._budget.sleep(min(30, FIRST_BACKOFF_SECONDS * 2 ** (attempts - 1)) * random.uniform(1, 1.5))
                else:  # a rate limit is the account's, so every thread keeps to it
                    self._not_before = max(self._not_before, time.monotonic() + outcome.wait)
                self._breaker.check()

    def _attempt(self, url: str, body: Body, wire: Wire, bound: Usage, price: Price) -> Exchange | Failure:
        from ci_eval.models.http.transport import NoReply

        transport = self._connect()
        worst = replace(bound, input=bound.input + self._hidden_tokens)
        most = Spend(usd=price.most_usd(worst), tokens=worst.input + worst.output, calls=1)
        with self._budget.reserve(most) as reservation:
            if self._breaker.gave_up:  # while this call waited for room under the cap
                reservation.settle(Spend())
                self._breaker.check()
            started = time.monotonic()
            try:
                response = self._send(transport, url, body)
            except NoReply as error:
                if not error.sent:
                    reservation.settle(Spend(calls=1))
                return Failure(message=str(error), retry=True)
            seconds = time.monotonic() - started
            if usage := read_usage(response.body, wire):
                self._settle(reservation, usage, bound, price)
            said = _read(response, wire)
            if said is None:
                failure = classify(response.status, response.headers, response.body, body)
                if not usage and not failure.billed:
                    reservation.settle(Spend(calls=1))
                if failure.finish is None:
                    return failure
                said = Reply(text="", finish=failure.finish, detail=failure.message)
            return Exchange(
                replace(said, cost=reservation.charge + Spend(seconds=seconds)), response.status, response.body
            )

    def _settle(self, reservation: Reservation, usage: Usage, bound: Usage, price: Price) -> None:
        reservation.settle(Spend(usd=price.usd(usage), tokens=usage.input + usage.output, calls=1))
        self._hidden_tokens = max(self._hidden_tokens, usage.input - bound.input)
        cap = self._budget.cap
        # Some servers count the token that ends a reply on top of the limit.
        if usage.output > bound.output + 1 and (cap.tokens is not None or (cap.usd is not None and price != FREE)):
            message = (
                f"the model `{self._name}` made {usage.output:,} tokens under a limit of {bound.output:,}, so the cap "
                "cannot hold; send the limit in a field that the server obeys (`max_tokens_field`), or raise it"
            )
            self._breaker.failed(ProviderError(message), time.monotonic(), rest=math.inf)

    def _send(self, transport: HttpTransport, url: str, body: Body) -> Response:
        """From a thread that can be left behind, since a blocked read cannot be interrupted."""
        from ci_eval.models.http.transport import NoReply

        seconds = self.service.options.timeout
        deadline = time.monotonic() + seconds
        answer: Future[Response] = Future()

        def send() -> None:
            try:
                answer.set_result(transport.send(url, body, seconds))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=send, name="model call", daemon=True).start()
        while not wait([answer], max(0.0, min(_POLL_SECONDS, deadline - time.monotonic()))).done:
            self._budget.check()
            if time.monotonic() >= deadline:
                raise NoReply(f"no reply within {seconds:g} seconds; raise `timeout`", sent=True)
        return answer.result()

    def _connect(self) -> HttpTransport:
        from ci_eval.models.http.transport import HttpTransport

        with self._lock:
            if self._transport is None:
                service = self.service
                self._transport = HttpTransport(
                    service.url, service.headers(self._key), self._key, verify=service.verify
                )
            return self._transport

    def _no_price(self, model: str) -> str:
        return (
            f"the price of `{model}` at {self.service.url} is unknown, so `budget.usd` cannot hold; give the model "
            f"`{self._name}` a `price: {{input: 0.40, output: 1.60}}` in US dollars for a million tokens, "
            "or `price: free`"
        )


def _read(response: Response, wire: Wire) -> Reply | None:
    try:
        text, finish = wire.read(response.body)
    except (LookupError, TypeError, AttributeError):
        return None
    return Reply(text=text, finish=finish) if 200 <= response.status < 300 else None
