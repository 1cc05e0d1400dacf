"""What a reply says that it used and cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Usage:
    input: int
    output: int
    cache_read: int = 0  # part of `input`
    cache_write: int = 0  # part of `input`
    cache_write_1h: int = 0  # part of `cache_write`: kept for an hour or more, at twice the price of input
    reasoning: int = 0  # part of `output`, with whatever else the limit may not cover


def asks_long_cache(request: Mapping[str, Any]) -> bool:
    return field_of(request.get("prompt_cache_options"), "ttl") not in (None, "30m")


def billed_usage(request: Mapping[str, Any], reply: Any, *, generates: bool) -> Usage | None:
    """What the reply does not say of a write to the prompt cache, the request does."""
    usage = read_usage(reply, generates=generates)
    if usage is None or not asks_long_cache(request):
        return usage
    counts = field_of(reply, "usage")
    details = field_of(counts, "input_tokens_details") or field_of(counts, "prompt_tokens_details")
    if _count(field_of(details, "cache_write_tokens_details"), "ttl_12h_tokens") is not None:
        return usage
    written = usage.input - usage.cache_read if _count(details, "cache_write_tokens") is None else usage.cache_write
    return replace(usage, cache_write=written, cache_write_1h=written)


def read_usage(reply: Any, *, generates: bool = True) -> Usage | None:
    """None unless the reply gives believable counts."""
    usage, steps = _read_counts(reply, generates), field_of(field_of(reply, "usage"), "iterations")
    # Anthropic leaves its further calls, such as a compaction, out of the totals.
    for step in steps if isinstance(steps, list) else ():
        if usage and field_of(step, "type") not in ("message", "fallback_message"):
            if (more := _read_counts({"usage": step}, generates=True)) is None:
                return None
            beyond_limit = replace(more, reasoning=more.output)
            usage = Usage(*map(sum, zip(astuple(usage), astuple(beyond_limit), strict=True)))
    return usage


def _read_counts(reply: Any, generates: bool) -> Usage | None:
    usage = field_of(reply, "usage")
    for holder, sent_key, made_key in (
        (usage, "prompt_tokens", "completion_tokens"),
        (usage, "input_tokens", "output_tokens"),
        (reply, "tokens_evaluated", "tokens_predicted"),
        (reply, "prompt_eval_count", "eval_count"),
    ):
        sent, shown = _count(holder, sent_key), _count(holder, made_key) if generates else 0
        if sent is None or shown is None:
            continue
        read, written = (_count(holder, f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
        if sent_key == "input_tokens":
            sent += read + written  # Anthropic counts them apart
        # Some servers count reasoning only in the total.
        made = max(shown, (_count(holder, "total_tokens") or 0) - sent)
        made_details = field_of(holder, f"{made_key}_details")
        reasoning = _count(made_details, "reasoning_tokens") or _count(made_details, "thinking_tokens") or made - shown
        # Writes that Anthropic's format does not tell apart are taken for the costlier kind.
        for_an_hour = written - (_count(field_of(holder, "cache_creation"), "ephemeral_5m_input_tokens") or 0)
        details = field_of(holder, f"{sent_key}_details")
        for_an_hour += _count(field_of(details, "cache_write_tokens_details"), "ttl_12h_tokens") or 0
        written = min(sent, written or _count(details, "cache_write_tokens") or 0)
        read = read or _count(details, "cached_tokens") or _count(holder, "prompt_cache_hit_tokens") or 0
        if sent:  # zeros are a server's way of not counting
            cached = min(sent - written, read), written, max(0, min(written, for_an_hour))
            return Usage(sent, made, *cached, min(made, reasoning))
    return None


def stated_usd(reply: Any) -> float | None:
    """What a gateway says that it charged, with what the user's own account behind it was charged."""
    usage = field_of(reply, "usage")
    cost = _dollars(usage, "cost")
    if cost is None or not field_of(usage, "is_byok"):
        return cost
    behind = _dollars(field_of(usage, "cost_details"), "upstream_inference_cost")
    return None if behind is None else cost + behind


def served_tier(reply: Any) -> str | None:
    tier = field_of(reply, "service_tier")
    return tier if isinstance(tier, str) else None


def field_of(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict) else None


def _count(holder: Any, key: str) -> int | None:
    value = field_of(holder, key)
    return value if type(value) is int and 0 <= value < 10**12 else None


def _dollars(holder: Any, key: str) -> float | None:
    value = field_of(holder, key)
    return float(value) if type(value) in (int, float) and 0 <= value < 10**6 else None
