"""A server's reply as something to judge, and as the cache keeps it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ci_eval.models.base import Finish, Reply, without_surrogates
from ci_eval.models.http.answers import Interrupted
from ci_eval.models.http.failures import Failure, Retry, classify
from ci_eval.models.http.wires import Body, Wire
from ci_eval.models.pricing.usage import read_usage
from ci_eval.models.replies.stored import load_reply, store_reply


@dataclass(frozen=True)
class Exchange:
    """A reply that can be judged, and the server's own words for it."""

    reply: Reply
    status: int
    body: Any
    key: str = ""  # in the cache

    def costing(self, usd: float) -> Exchange:
        reply = replace(self.reply, cost=self.reply.cost.model_copy(update={"usd": usd}), receipts={})
        return replace(self, reply=load_reply(store_reply(reply), self.key))


def read_exchange(status: int, headers: Mapping[str, str], body: Any, request: Body, wire: Wire) -> Reply | Failure:
    ending = None
    with suppress(LookupError, TypeError, AttributeError):  # a reply of another shape
        try:
            if 200 <= status < 300:
                text, finish = wire.read(body)
                usage = read_usage(body) if finish is Finish.TRUNCATED else None
                mostly_reasoning = bool(usage and 2 * usage.reasoning > usage.output)
                return Reply(text=text, finish=finish, mostly_reasoning=mostly_reasoning)
        except Interrupted as interrupted:
            ending = str(interrupted)
    failure = classify(status, headers, body, request)
    if ending and ending not in ("error", "failed") and failure.retry is Retry.ERROR:
        return replace(failure, message=f"the server ended the reply with `{ending}`, which is not the model's doing")
    return failure


def store_exchange(exchange: Exchange) -> dict[str, Any]:
    return store_reply(exchange.reply) | {"status": exchange.status, "body": exchange.body}


def replay_exchange(kept: Mapping[str, Any], key: str, wire: Wire) -> Exchange:
    """Read afresh from the server's words."""
    reply, said = load_reply(kept, key), read_exchange(kept["status"], {}, kept["body"], {}, wire)
    if isinstance(said, Reply):
        reply = replace(said, cost=reply.cost, receipts=reply.receipts)
    if isinstance(kept["body"], dict) and isinstance(model := kept["body"].get("model"), str) and model:
        reply = replace(reply, served=(without_surrogates(model[:200]),))
    return Exchange(reply, kept["status"], kept["body"], key)
