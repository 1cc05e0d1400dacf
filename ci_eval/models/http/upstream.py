"""The one way to a model's server: through the cache, under the cap, at the pace that the server allows."""

from __future__ import annotations

import math
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ci_eval.budget import Reservation
from ci_eval.cache import digest, unordered_digest
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, ProviderError
from ci_eval.models.base import Reply
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.connection import Connection
from ci_eval.models.http.exchanges import Exchange, read_exchange, replay_exchange, store_exchange
from ci_eval.models.http.failures import Failure, Retry, SignInFailed
from ci_eval.models.http.pacer import LONGEST_ASKED_WAIT_SECONDS, Attempts, Pacer
from ci_eval.models.http.screening import screen
from ci_eval.models.http.service import Service
from ci_eval.models.http.wires import ANTHROPIC, Unmeterable, key_orders
from ci_eval.models.pricing.prices import FREE, GivenPrice, Price, ceiling_of, is_free
from ci_eval.models.pricing.tariff import Tariff, usd_of
from ci_eval.models.pricing.usage import Usage, billed_usage
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Spend

if TYPE_CHECKING:
    from ci_eval.models.http.transport import Response

_POLL_SECONDS = 0.1
_NOT_RUNNING = (
    "the change edits a watched file, the endpoint runs only the side that is checked out, and the cache lacks the "
    "other side's reply; keep the cache of a run on the default branch, as ci-eval-baseline.yml does, and run with "
    "the change checked out, or measure the program itself with `provider: command`"
)


class Upstream:
    def __init__(self, name: str, service: Service, context: RunContext) -> None:
        self.service = service
        self._name = name
        self._connection = Connection(name, service, context.environ)
        self._budget, self._cache, self._trust = context.budget, context.cache, context.trust
        options = service.options
        self._pacer = Pacer(options.concurrency, options.retries, self._budget, partial(context.waiting, name))
        self._tariffs: dict[str, Tariff] = {}
        self._refused_fields: set[tuple[str, str]] = set()  # (model, field)
        if self._budget.cap.usd is not None and service.is_unpriced:
            raise ConfigError(self._no_price(str(service.model)))

    def exchange(self, call: ModelCall, sample: SampleId) -> Exchange:
        key = self._find(call, sample)

        def ask() -> dict[str, Any]:
            if sample.is_replay_only and not self.service.is_vendors:
                raise ProviderError(_NOT_RUNNING)
            return store_exchange(self._call(call, turn))

        # The turn outlasts the storing, so a run that is killed loses no more replies than it has in flight.
        with ExitStack() as turn:
            kept = self._cache.fetch("exchange", key, ask)
            if kept["cost"]["seconds"] > (timeout := self.service.options.timeout):  # it would not have been waited for
                kept = self._cache.fetch("exchange", key := digest(key, timeout), ask)
        return self._at_todays_price(call, replay_exchange(kept, key, call.wire))

    def replay(self, key: str, call: ModelCall) -> Exchange | None:
        """An exchange by its own key, for a call that is as good as the one it answered. None if it is not stored."""
        if (kept := self._cache.get("exchange", key)) is None:
            return None
        return self._at_todays_price(call, replay_exchange(kept, key, call.wire))

    def is_stored(self, call: ModelCall, sample: SampleId) -> bool:
        return self._cache.get("exchange", self._find(call, sample)) is not None

    def forget(self, key: str) -> None:
        """For a reply that came after its asker had stopped waiting. Replayed, it would come in time."""
        self._cache.remove("exchange", key)

    def check(self) -> None:
        """Raise if the server is being left alone, so that no job is started only to learn that."""
        self._pacer.check()

    def close(self) -> None:
        self._connection.close()

    def _find(self, call: ModelCall, sample: SampleId) -> str:
        """The reply's key. A gateway may choose the model by the caller's key, so the variable that holds it counts, as
        do the sign-in and the headers.

        Format 1 kept none of that, the order of keys and the watched files' modes, so its reply goes to the first that
        may take it.
        """
        options = self.service.options
        key = digest(call.key(sample), options.api_key_env, sorted(call.fallbacks.items()))
        if options.sign_in or options.headers:
            return unordered_digest(key, options.model_dump(mode="json", include={"sign_in", "headers"}))
        if sample.takes_anonymous and (sample.takes_unordered or not any(key_orders(call.body))):
            self._cache.rename("exchange", call.unordered_key(replace(sample, modes="")), key)
        return key

    def _at_todays_price(self, call: ModelCall, exchange: Exchange) -> Exchange:
        """Both sides' costs are compared, so neither may go by a price that has since been edited."""
        usage = billed_usage(call.body, exchange.body, generates=call.wire.generates)
        price = self.service.price(call.body)
        if usage is None or price is None:
            return exchange
        return exchange.costing(usd_of(exchange.body, usage, price))

    def _call(self, call: ModelCall, turn: ExitStack) -> Exchange:
        price, model = self.service.price(call.body), str(call.body.get("model"))
        try:
            screen(call, self._budget.cap, bool(price and is_free(price)), self._is_vouched)
            bound = call.worst_usage()
        except Unmeterable as error:
            raise error.refusal from error
        if price is None and (self._budget.cap.usd is not None or self.service.options.prices):
            raise ProviderError(self._no_price(model), lasting=True)
        attempts, may_renew = Attempts(), self._connection.signs_in
        while True:
            turn.enter_context(self._pacer.turn())
            started, sent = time.monotonic(), self._as_taken(call, model)
            outcome = self._attempt(sent, bound, price or GivenPrice(FREE), self._tariffs.setdefault(model, Tariff()))
            if isinstance(outcome, Exchange):
                self._pacer.succeeded(outcome.reply.cost.seconds)
                return outcome
            pause: float | None = 0.0
            if refused := outcome.rejected & call.fallbacks.keys() & sent.body.keys():
                self._refused_fields.update((model, name) for name in refused)
            elif outcome.is_denied and may_renew:  # a token can end before its time
                self._connection.renew()
                may_renew = False
            else:
                may_renew = self._connection.signs_in
                pause = self._pacer.failed(outcome, attempts, started)
            if pause is None:
                raise self._give_up(outcome, attempts)
            turn.close()
            self._budget.sleep(pause)

    def _is_vouched(self, name: str) -> bool:
        return self._trust.vouches_for(name, self.service.url, self.service.unlisted_params)

    def _as_taken(self, call: ModelCall, model: str) -> ModelCall:
        names = {name: other for name, other in call.fallbacks.items() if (model, name) in self._refused_fields}
        return replace(call, body={new: value for name, value in call.body.items() if (new := names.get(name, name))})

    def _give_up(self, failure: Failure, attempts: Attempts) -> ProviderError:
        long_wait = failure.wait if (failure.wait or 0) > LONGEST_ASKED_WAIT_SECONDS else None
        tried = f" {attempts.count} times" if attempts.count > 1 else ""
        tried += f", and asks for a wait of {long_wait:.0f} seconds" if long_wait else ""
        message = f"the model `{self._name}` at {self.service.url} failed{tried}: {failure.message}"
        error = ProviderError(message, lasting=failure.lasting)
        self._pacer.lost(error, for_seconds=math.inf if failure.for_all else long_wait)
        return error

    def _attempt(self, call: ModelCall, bound: Usage, price: Price, tariff: Tariff) -> Exchange | Failure:
        from ci_eval.models.http.transport import NoReply

        def worst() -> Spend:
            most = tariff.worst(bound, price)
            return most.model_copy(update={"usd": max(most.usd, ceiling_of(call.body).most_usd(bound))})

        with self._budget.reserve(worst) as reservation:
            if self._pacer.has_stopped:  # while this call waited for room under the cap
                reservation.settle(Spend())
                self._pacer.check()
            try:
                self._connection.credential()  # signing in is no part of a call's latency
                started = time.monotonic()
                response = self._send(call)
            except SignInFailed as error:
                reservation.settle(Spend())
                return error.failure
            except NoReply as error:
                if not error.sent:
                    reservation.settle(Spend(calls=1))
                return Failure(message=str(error), retry=Retry.COUNTED if error.timed_out else Retry.ERROR)
            seconds = min(time.monotonic() - started, self.service.options.timeout)
            if usage := billed_usage(call.body, response.body, generates=call.wire.generates):
                reservation.settle(tariff.charge(response.body, usage, bound, price))
                self._stop_if_unbounded(reservation, usage, bound)
            said = read_exchange(response.status, response.headers, response.body, call.body, call.wire)
            if isinstance(said, Failure):
                if not usage and not said.billed:
                    reservation.settle(Spend(calls=1))
                if said.finish is None:
                    return said
                said = Reply(text="", finish=said.finish, detail=said.message)
            return Exchange(
                replace(said, cost=reservation.charge + Spend(seconds=seconds)), response.status, response.body
            )

    def _stop_if_unbounded(self, reservation: Reservation, usage: Usage, bound: Usage) -> None:
        cap = self._budget.cap
        is_capped = cap.tokens is not None or (cap.usd is not None and reservation.charge.usd > 0)
        # Some servers count the token that ends a reply on top of the limit.
        if is_capped and usage.output - usage.reasoning > bound.output + 1:
            message = (
                f"the model `{self._name}` made {usage.output:,} tokens under a limit of {bound.output:,}, so the cap "
                "cannot hold; send the limit in a field that the server obeys (`max_tokens_field`), or raise it"
            )
            self._pacer.lost(ProviderError(message), for_seconds=math.inf)

    def _send(self, call: ModelCall) -> Response:
        """From a thread that can be left behind, since a blocked read cannot be interrupted."""
        from ci_eval.models.http.transport import NoReply

        seconds = self.service.options.timeout
        deadline = time.monotonic() + seconds
        post = partial(self._connection.send, is_messages=call.wire is ANTHROPIC)
        answer: Future[Response] = Future()

        def send() -> None:
            try:
                answer.set_result(post(call.url, call.headers, call.body, seconds))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=send, name="model call", daemon=True).start()
        while not wait([answer], max(0.0, min(_POLL_SECONDS, deadline - time.monotonic()))).done:
            self._budget.check()
            if time.monotonic() >= deadline:
                raise NoReply.after(seconds)
        return answer.result()

    def _no_price(self, model: str) -> str:
        is_own = model == self.service.model and not self.service.options.prices
        rates = "{input: 0.40, output: 1.60}"
        key, free = (f"price: {rates}", "price: free") if is_own else (f"prices: {{{model:.80}: {rates}}}", "free")
        held = "its cost cannot be counted" if self._budget.cap.usd is None else "`budget.usd` cannot hold"
        return (
            f"the price of `{model:.80}` at {self.service.url} is unknown, so {held}; give the model `{self._name}` "
            f"a `{key}` in US dollars for a million tokens, or `{free}`"
        )
