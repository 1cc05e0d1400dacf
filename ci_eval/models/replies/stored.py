"""Replies as the cache keeps them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ci_eval.cache import Cache
from ci_eval.models.base import Finish, Reply, SentRequest
from ci_eval.results import Spend, TrialStep

_RECEIPT_DIGITS = 16
_MODEL_LISTS = ("served", "unpriced")


class UncacheableReply(Exception):
    """Carries a reply that a busy machine may have caused, such as a time-out, past the cache."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.detail)
        self.reply = reply


def cached_reply(cache: Cache, key: str, ask: Callable[[], Reply]) -> Reply:
    try:
        return load_reply(cache.fetch("reply", key, lambda: store_reply(ask())), key)
    except UncacheableReply as unsettled:
        return unsettled.reply


def store_reply(reply: Reply) -> dict[str, Any]:
    said: dict[str, Any] = {"text": reply.text, "finish": reply.finish, "detail": reply.detail}
    said |= {"mostly_reasoning": True} if reply.mostly_reasoning else {}
    said |= {name: list(models) for name in _MODEL_LISTS if (models := getattr(reply, name))}
    if reply.requests:
        said["requests"] = [vars(each) | {"step": each.step.model_dump(mode="json")} for each in reply.requests]
    return said | {"cost": reply.cost.model_dump(), "receipts": dict(reply.receipts)}


def load_reply(kept: Mapping[str, Any], key: str) -> Reply:
    """A reply that was not made of other calls is its own receipt."""
    cost = Spend(**kept["cost"])
    receipts = kept.get("receipts") or ({key[:_RECEIPT_DIGITS]: cost.usd} if cost.usd else {})
    said = {"text": kept["text"], "finish": Finish(kept["finish"]), "detail": kept["detail"]}
    said |= {name: tuple(kept.get(name, ())) for name in _MODEL_LISTS}
    said["requests"] = tuple(map(_load_request, kept.get("requests", ())))
    return Reply(**said, mostly_reasoning=kept.get("mostly_reasoning", False), cost=cost, receipts=receipts)


def _load_request(kept: Mapping[str, Any]) -> SentRequest:
    calls = tuple((name, arguments) for name, arguments in kept["tool_calls"])
    step, offered = TrialStep(**kept["step"]), tuple(kept.get("offered_tools", ()))
    return SentRequest(text=kept["text"], step=step, said=kept["said"], tool_calls=calls, offered_tools=offered)
