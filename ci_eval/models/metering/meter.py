"""The calls that a subject makes for one case: counted, limited, and charged to that case."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from ci_eval.errors import CiEvalError, ProviderError
from ci_eval.models.base import Finish, Reply, receipts_of
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering.conversations import most_input
from ci_eval.models.metering.transcript import read_requests
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Cap, Spend

USUAL_LIMITS = Cap(calls=200)


class LimitReached(CiEvalError):
    """A subject used up what it may for one case. Unlike the run's cap, that is its own doing."""


class CallMeter:
    """`limits` go by what replies cost, replayed or not, so a replay ends where the first run did.

    The call that passes a limit in dollars or tokens is answered, and the next is not. Time is the relay's to limit.
    """

    def __init__(
        self,
        upstream: Upstream | None,
        sample: SampleId,
        limits: Cap = USUAL_LIMITS,
        exchange: Callable[[ModelCall, SampleId], Exchange] | None = None,
    ) -> None:
        """`exchange` takes the place of the upstream's own."""
        self._exchange = exchange
        self._answered: dict[int, tuple[ModelCall, Exchange]] = {}  # by the number of the call
        self._upstream, self._sample, self._limits = upstream, sample, limits
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    @property
    def answered(self) -> list[tuple[ModelCall, Exchange]]:
        """In the order that they were asked, which does not depend on how fast each was answered."""
        return [each for _, each in sorted(self._answered.copy().items())]

    @property
    def spent(self) -> Spend:
        return sum((exchange.reply.cost for _, exchange in self.answered), Spend())

    @property
    def served(self) -> tuple[str, ...]:
        return tuple(sorted({model for _, exchange in self.answered for model in exchange.reply.served}))

    @property
    def unpriced(self) -> tuple[str, ...]:
        if self._upstream is None:
            return ()
        service = self._upstream.service
        asked = {str(call.body.get("model", service.model)) for call, _ in self.answered}
        return tuple(sorted(model for model in asked if not service.price_list.has_own_price(model)))

    def ask(self, call: ModelCall) -> Exchange:
        assert self._upstream
        with self._lock:
            self._check_limits()
            self._asked[key := call.key(self._sample)] += 1
            sample, number = self._sample.of_call(self._asked[key]), self._asked.total()
        exchange = (self._exchange or self._upstream.exchange)(
            replace(call, is_from_job=True, most_input=most_input(call, self.answered)), sample
        )
        self._answered[number] = call, exchange
        return exchange

    def disown(self, unreceived: Sequence[str], has_failed: bool) -> None:
        """The provider may be why the subject stopped waiting, so its failure is not scored, and is tried anew."""
        for key in unreceived:
            assert self._upstream
            self._upstream.forget(key)
        if unreceived and has_failed:
            raise ProviderError(
                "the program stopped waiting for its model, and then failed; run again if the model was slow, or give "
                "the program's client a longer time-out"
            )

    def reply(self, text: str, finish: Finish = Finish.COMPLETE, detail: str = "") -> Reply:
        """The subject's answer, at the cost of its calls. If it has none, the model's last reply may say why."""
        replies = [exchange.reply for _, exchange in self.answered]
        reply = Reply(text=text, finish=finish, detail=detail, cost=self.spent, receipts=receipts_of(replies))
        reply = replace(reply, served=self.served, unpriced=self.unpriced, requests=read_requests(self.answered))
        if replies and not text.strip() and (last := replies[-1]).finish is not Finish.COMPLETE:
            is_cause = finish is Finish.COMPLETE or last.finish is not Finish.TRUNCATED or not last.text.strip()
            return replace(reply, finish=last.finish, detail=last.detail) if is_cause else reply
        return reply

    def _check_limits(self) -> None:
        limits, spent = self._limits, self.spent
        if limits.calls is not None and self._asked.total() >= limits.calls:
            raise LimitReached(f"reached its limit of {limits.calls:,} calls for one case")
        if limits.usd is not None and spent.usd >= limits.usd:
            raise LimitReached(f"reached its limit of ${limits.usd:g} for one case")
        if limits.tokens is not None and spent.tokens >= limits.tokens:
            raise LimitReached(f"reached its limit of {limits.tokens:,} tokens for one case")
