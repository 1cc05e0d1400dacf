"""What the providers share: the defaults of a spec, and replies kept in the cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from ci_eval.cache import Cache
from ci_eval.config.schema import Endpoint
from ci_eval.models.base import Finish, ModelSpec, Reply
from ci_eval.results import Spend

# A shorter key is a placeholder such as "EMPTY", which may well stand in an answer, so it is not masked.
SHORTEST_KEY = 8
_RECEIPT_DIGITS = 16


@dataclass(frozen=True, kw_only=True)
class PlainSpec:
    """A model with no endpoint, server, files or price."""

    name: str

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return ()

    @property
    def server(self) -> dict[str, Any]:
        return {}

    @property
    def files(self) -> tuple[str, ...]:
        return ()

    def with_server_of(self, other: ModelSpec) -> ModelSpec:
        return cast(ModelSpec, self)

    def priced_by(self, base: tuple[ModelSpec, ...]) -> tuple[ModelSpec, str | None]:
        return cast(ModelSpec, self), None


class Unsettled(Exception):
    """Carries a reply that a busy machine may have caused, such as a time-out, past the cache."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.detail)
        self.reply = reply


def cached_reply(cache: Cache, key: str, ask: Callable[[], Reply]) -> Reply:
    try:
        return load_reply(cache.fetch("reply", key, lambda: store_reply(ask())), key)
    except Unsettled as unsettled:
        return unsettled.reply


def store_reply(reply: Reply) -> dict[str, Any]:
    said = {"text": reply.text, "finish": reply.finish, "detail": reply.detail}
    return said | {"cost": reply.cost.model_dump(), "receipts": dict(reply.receipts)}


def load_reply(kept: Mapping[str, Any], key: str) -> Reply:
    """A reply that was not made of other calls is its own receipt."""
    cost = Spend(**kept["cost"])
    receipts = kept.get("receipts") or ({key[:_RECEIPT_DIGITS]: cost.usd} if cost.usd else {})
    return Reply(text=kept["text"], finish=Finish(kept["finish"]), detail=kept["detail"], cost=cost, receipts=receipts)


def valid_text(text: str) -> str:
    """JSON can carry half a surrogate pair, which no file or report can."""
    return text.encode(errors="replace").decode()
