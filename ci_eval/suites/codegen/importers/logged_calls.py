"""Finds the calls of a model in a log, whatever fields of its own the logger wraps them in."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ci_eval.suites.codegen.importers.telemetry import Row, as_log_rows, is_telemetry, parsed

_MAX_WRAPPERS = 3
_ROLES = ("system", "user", "assistant", "tool", "function")
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("thinking", "redacted_thinking", "reasoning")
_WHOLE_ANSWERS = ("stop", "end_turn", "stop_sequence", "completed", None)
_TEXT_KEYS = ("messages", "input", "prompt", "system", "instructions")
_EARLIER_TURNS = ("previous_response_id", "conversation")  # which the server keeps
_REPLY_KEYS = ("response", "output", "completion", "reply", "answer")
# With any prefix that a logger gives its lines, such as the time.
_ROW_START = re.compile(r"(?m)^[^\n{]*?(?=\[\s*\{|\{)")
_NEXT_ROW = re.compile(r"[ \t,]*(?=\[\s*\{|\{)")


@dataclass(frozen=True)
class LoggedCall:
    system: str | None
    question: str
    answer: str  # empty unless it is whole, and all text
    provider: str  # as promptfoo names one, such as `openai:chat:gpt-4.1`
    settings: dict[str, Any]


class _Unusable(Exception):
    """Its text ends the sentence "3 rows were skipped:"."""


def read_calls(text: str) -> tuple[list[LoggedCall], Counter[str]]:
    """And how many rows were skipped, by the reason."""
    skipped: Counter[str] = Counter()
    plain: list[Row] = []
    telemetry: list[Row] = []
    for row in _rows(text, skipped):
        (telemetry if is_telemetry(row) else plain).append(row)
    calls = []
    for row in (*plain, *as_log_rows(telemetry, skipped)):
        try:
            calls.append(_call(row))
        except _Unusable as reason:
            skipped[str(reason)] += 1
    return calls, skipped


def _rows(text: str, skipped: Counter[str]) -> Iterator[Row]:
    """A row may take several lines, as console exporters print it."""
    decoder, position, has_read = json.JSONDecoder(parse_constant=lambda _: None), 0, False
    while start := (has_read and _NEXT_ROW.match(text, position)) or _ROW_START.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.end())
        except (ValueError, RecursionError):
            skipped["not valid JSON"] += 1
            position, has_read = start.end() + 1, False
        else:
            has_read = True
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def _call(row: Row) -> LoggedCall:
    objects = list(_objects(row))
    if not (request := next(filter(_is_request, objects), None)):
        raise _Unusable("no request with `messages`, or with `model` and `input`")
    given: Any = parsed(request["messages"]) if "messages" in request else request.get("input", request.get("prompt"))
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    turns = [(_role(each), _text(each)) for each in messages]
    if system := request.get("system") or request.get("instructions"):
        turns = list(dict.fromkeys([("system", _text({"content": system})), *turns[:1]])) + turns[1:]
    reply = next((each for each in objects if _answer(each) is not None), None)
    answer = _answer(reply) if reply else next((row[key] for key in _REPLY_KEYS if isinstance(row.get(key), str)), "")
    if not answer and not reply and turns and turns[-1][0] == "assistant":
        answer = turns.pop()[1]  # as in a file for fine-tuning
    if not any(text for _, text in turns) and not any(role == "tool" for role, _ in turns):
        raise _Unusable("no text was recorded; turn on the capture of messages' content")
    if unknown := [role for role, _ in turns if role not in _ROLES]:
        raise _Unusable(f"the role `{unknown[0]:.40}` is unknown; name it one of {', '.join(_ROLES)}")
    questions = [turn for turn in turns if turn[0] != "system"]
    if [role for role, _ in questions] != ["user"] or any(map(request.get, _EARLIER_TURNS)):
        raise _Unusable("a conversation of several turns, and a case has one question")
    if any(text is None for _, text in turns):
        raise _Unusable("an image, a file or a tool's result in the request")
    systems = [text or "" for role, text in turns if role == "system"]
    model = str(request.get("model") or (reply or {}).get("model") or row.get("model") or "")
    is_anthropic = str(row.get("provider")).lower() == "anthropic" or model.startswith("claude")
    api = "chat" if "messages" in request else "responses" if "input" in request else "completion"
    return LoggedCall(
        system="\n\n".join(systems) if systems else None,
        question=questions[0][1] or "",
        answer=answer or "",
        provider=f"anthropic:messages:{model}" if is_anthropic else f"openai:{api}:{model}",
        settings={
            key: value
            for key, value in request.items()
            if key not in (*_TEXT_KEYS, *_REPLY_KEYS, "model", "choices") and value is not None
        },
    )


def _objects(row: Row) -> Iterator[Row]:
    """The row and the objects in it, outermost first."""
    level = [row]
    for _ in range(_MAX_WRAPPERS + 1):
        yield from level
        level = [inner for each in level for inner in map(parsed, each.values()) if isinstance(inner, dict)]


def _is_request(value: Row) -> bool:
    if "messages" in value:
        return isinstance(parsed(value["messages"]), list)
    return "model" in value and isinstance(value.get("input", value.get("prompt")), str | list)


def _answer(reply: Row) -> str | None:
    """None if this is no reply."""
    match reply:
        case {"choices": [dict(choice), *_]}:
            reason, text = choice.get("finish_reason"), _text(choice.get("message") or {"content": choice.get("text")})
        case {"choices": []}:
            return ""
        case {"output": list(items)}:
            texts = [_text(each) for each in items if _kind(each) not in _REASONING_PARTS]
            reason, text = reply.get("status"), None if None in texts else "".join(filter(None, texts))
        case {"role": "assistant", "content": _}:
            reason, text = reply.get("stop_reason"), _text(reply)
        case _:
            return None
    return (text or "") if reason in _WHOLE_ANSWERS else ""


def _role(message: Any) -> str:
    role = str(message.get("role", "tool")).strip().lower() if isinstance(message, dict) else "tool"
    return "system" if role == "developer" else role


def _kind(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _text(message: Any) -> str | None:
    """None if it holds anything but text and reasoning."""
    if not isinstance(message, dict) or message.get("tool_calls") or _kind(message) not in ("message", None):
        return None
    content: Any = message.get("content") or message.get("parts") or ""
    texts = []
    parts: list[Any] = content if isinstance(content, list) else [content]
    for part in parts:
        if _kind(part) not in _REASONING_PARTS:
            text = part.get("text", part.get("content")) if _kind(part) in _TEXT_PARTS else part
            if not isinstance(text, str):
                return None
            texts.append(text)
    # Files of prompts are read with these line ends.
    return re.sub(r"\r\n?", "\n", "\n".join(texts))
