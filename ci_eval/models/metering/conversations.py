"""A tighter bound on the input of a request that carries on a conversation whose size the provider has counted."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.wires import COPIES, Body, worst_usage
from ci_eval.models.pricing.usage import read_usage

# An agent's side calls, as for a title, come between the turns of its conversation.
_LOOKED_BACK = 4
# With these, what was billed for an earlier request is not the size of all that it held.
_CUTTING = ("truncation", "truncate_prompt_tokens", "transforms", *COPIES)


def most_input(call: ModelCall, answered: Sequence[tuple[ModelCall, Exchange]]) -> int | None:
    """What the earlier request was billed for, and a token for each byte that is new. None if none leads up to it."""
    key = "messages" if "messages" in call.body else "input"
    body = _plain(call.body)
    if not isinstance(turns := body.pop(key, None), list) or any(name in body for name in _CUTTING):
        return None
    for earlier, exchange in reversed(answered[-_LOOKED_BACK:]):
        before, usage = _plain(earlier.body), read_usage(exchange.body)
        known = before.pop(key, None)
        is_same = (earlier.url, earlier.headers, before) == (call.url, call.headers, body)
        if usage and is_same and isinstance(known, list) and turns[: len(known)] == known and not _was_cut(exchange):
            new = turns[len(known) :]
            if '"tool_reference"' in json.dumps(new):  # it loads a tool that has not been billed yet
                return None
            added = worst_usage({key: new, "max_tokens": 1}, call.wire).input + call.stored_input
            return usage.input + usage.output + added
    return None


def _was_cut(exchange: Exchange) -> bool:
    managed = exchange.body.get("context_management")
    return bool(isinstance(managed, dict) and managed.get("applied_edits"))


def _plain(body: Body) -> dict[str, Any]:
    return {
        key: _unmarked(value) if key in ("messages", "input", "system", "tools") else value
        for key, value in body.items()
    }


def _unmarked(value: Any) -> Any:
    """Without the marks for a prompt cache, which clients move to the newest turn, and spell a text out to hold."""
    if isinstance(value, list):
        parts = list(map(_unmarked, value))
        is_text = len(parts) == 1 and isinstance(parts[0], dict) and parts[0].keys() == {"type", "text"}
        return parts[0]["text"] if is_text else parts
    if isinstance(value, dict):
        # Anywhere deeper, as in a tool's arguments, that key is text which the model reads.
        return {
            key: _unmarked(each) if key == "content" else each for key, each in value.items() if key != "cache_control"
        }
    return value
