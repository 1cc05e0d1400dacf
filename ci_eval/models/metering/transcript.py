"""What a program and its model said to each other, as steps that read the same in every API."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ci_eval.models.base import SentRequest, without_surrogates
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.metering.request_text import request_texts
from ci_eval.results import TrialStep

# A report holds every trial of both sides, so a long trial has shorter steps.
_TRIAL_CHARACTERS = 60_000
_MOST_CHARACTERS = 1500
_TEXT_KEYS = ("text", "content", "output")


def read_requests(answered: Sequence[tuple[ModelCall, Exchange]]) -> tuple[SentRequest, ...]:
    texts = request_texts([call for call, _ in answered])
    replies = (_reply_parts(exchange.body) for _, exchange in answered)
    return tuple(
        SentRequest(
            text=text,
            step=step,
            said=without_surrogates("\n".join(_texts(parts))),
            tool_calls=tuple(_tool_calls(parts)),
            offered_tools=tuple(_offered_tools(call)),
        )
        for (call, _), text, step, parts in zip(answered, texts, read_steps(answered), replies, strict=True)
    )


def read_steps(answered: Sequence[tuple[ModelCall, Exchange]]) -> tuple[TrialStep, ...]:
    limit = min(_MOST_CHARACTERS, _TRIAL_CHARACTERS // (3 * len(answered) or 1))
    return tuple(
        TrialStep(
            seen=_clip("\n".join(_texts(_news(call))), limit),
            said=_clip(exchange.reply.detail or "\n".join(_texts(_reply_parts(exchange.body))), limit),
            tools=tuple(_clip(" ".join(each), limit) for each in _tool_calls(_reply_parts(exchange.body)))[:20],
            cost=exchange.reply.cost,
        )
        for call, exchange in answered
    )


def _news(call: ModelCall) -> list[Any]:
    """What the request holds after the model's last turn."""
    turns = call.body.get("messages") or call.body.get("input") or call.body.get("prompt")
    news: list[Any] = []
    for turn in turns if isinstance(turns, list) else [turns]:
        role, kind = (turn.get("role"), str(turn.get("type"))) if isinstance(turn, dict) else (None, "")
        if role == "assistant" or kind.endswith("_call"):
            news = []
        elif role not in ("system", "developer"):
            news.append(turn)
    return news


def _reply_parts(body: Any) -> list[dict[str, Any]]:
    if not isinstance(body, dict):
        return []
    messages = [choice.get("message") or choice for choice in _dicts(body.get("choices"))]
    calls = [call for message in _dicts(messages) for call in _dicts(message.get("tool_calls"))]
    calls += [{"function": call} for call in _dicts([message.get("function_call") for message in _dicts(messages)])]
    return _dicts([*messages, *calls, *_dicts(body.get("output")), *_dicts(body.get("content"))])


def _tool_calls(parts: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for part in parts:
        call = _unwrapped(part)
        given = next((call[key] for key in ("arguments", "input", "action", "operation") if key in call), None)
        if given is None and (call is not part or str(part.get("type")).endswith(("_call", "tool_use"))):
            given = {}
        if given is not None:
            yield (
                _tool_name(call, call.get("namespace")),
                without_surrogates(given if isinstance(given, str) else json.dumps(given)),
            )


def _offered_tools(call: ModelCall) -> Iterator[str]:
    """A turn can add some, as the result of a search for tools does."""
    for holder in (call.body, *_dicts(call.body.get("input"))):
        for tool in map(_unwrapped, _dicts(holder.get("tools")) + _dicts(holder.get("functions"))):
            yield from (_tool_name(_unwrapped(each), tool.get("name")) for each in _dicts(tool.get("tools")))
            yield _tool_name(tool)
            if "name" not in tool:  # a built-in one
                yield f"{_tool_name(tool)}_call"


def _unwrapped(tool: dict[str, Any]) -> dict[str, Any]:
    return next((tool[key] for key in ("function", "custom") if isinstance(tool.get(key), dict)), tool)


def _tool_name(tool: dict[str, Any], namespace: object = None) -> str:
    name = str(tool.get("name") or tool.get("type"))
    return without_surrogates(f"{str(namespace).removesuffix('__')}__{name}" if namespace else name)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value:
        yield value
    for each in value if isinstance(value, list) else map(value.get, _TEXT_KEYS) if isinstance(value, dict) else ():
        yield from _texts(each)


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-(limit // 2 or 1) :]}"
