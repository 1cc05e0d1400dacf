"""A whole reply as the events that its API would have streamed."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

Event = dict[str, Any]

# By the type of a part of a response: the stem of its events, and the field that they fill.
_PARTS = {
    "output_text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("reasoning_text", "text"),
    "summary_text": ("reasoning_summary_text", "text"),
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


def of_choices(reply: dict[str, Any]) -> str:
    if "choices" not in reply:
        return error_event(json.dumps(reply))
    is_chat = any("text" not in choice for choice in reply["choices"])
    common = {key: value for key, value in reply.items() if key != "usage"}
    common |= {"object": "chat.completion.chunk"} if is_chat else {}
    said, ends = [], []
    for index, choice in enumerate(reply["choices"]):
        delta = {"role": "assistant", **(choice.get("message") or {})}
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": number} for number, call in enumerate(delta["tool_calls"])]
        rest = {key: value for key, value in choice.items() if key != "message"}
        said.append(rest | {"index": index, "finish_reason": None} | ({"delta": delta} if is_chat else {}))
        end = {"index": index, "finish_reason": choice.get("finish_reason") or "stop"}
        ends.append(end | ({"delta": {"content": ""}} if is_chat and delta.get("content") else _nothing(is_chat)))
    chunks = [common | {"choices": said}, common | {"choices": ends, "usage": reply.get("usage")}]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def of_response(reply: dict[str, Any]) -> str:
    begun: Event = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events: list[Event] = [{"type": f"response.{stage}", "response": begun} for stage in ("created", "in_progress")]
    for index, item in enumerate(reply.get("output") or ()):
        events += (event | {"output_index": index} for event in _item_events(item))
    events.append({"type": f"response.{reply.get('status') or 'completed'}", "response": reply})
    return _named(event | {"sequence_number": number} for number, event in enumerate(events))


def of_message(reply: dict[str, Any]) -> str:
    if not isinstance(reply.get("content"), list):
        return error_event(json.dumps(reply))
    ending = {key: value for key, value in reply.items() if key.startswith("stop_")}
    usage = reply.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    begun: Event = reply | dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    events: list[Event] = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(reply["content"]):
        events += (event | {"index": index} for event in _block_events(block))
    return _named([*events, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}])


def error_event(body: str) -> str:
    """As both vendors' clients raise it."""
    return f"event: error\ndata: {body}\n\n"


def keep_alive(path: str) -> str:
    """OpenAI's clients take no event before a response's first, but skip comments."""
    return _named([{"type": "ping"}]) if path.endswith("/messages") else ": keep-alive\n\n"


def _nothing(is_chat: bool) -> Event:
    return {"delta": {}} if is_chat else {"text": ""}


def _named(events: Iterable[Event]) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _item_events(item: dict[str, Any]) -> Iterator[Event]:
    if item.get("type") == "function_call":  # a whole reply may leave its status out, but no stream does
        item = {"status": "completed"} | item
    lists = [key for key in ("summary", "content") if isinstance(item.get(key), list)]
    begun: Event = _emptied(item) | {key: [] for key in lists} | ({"status": "in_progress"} if "status" in item else {})
    yield {"type": "response.output_item.added", "item": begun}
    for key in lists:
        stem = "response.reasoning_summary_part" if key == "summary" else "response.content_part"
        for index, part in enumerate(item[key]):
            place = {"item_id": item.get("id"), f"{key}_index": index}
            yield {"type": f"{stem}.added", "part": _emptied(part), **place}
            yield from _filling(part, place)
            yield {"type": f"{stem}.done", "part": part, **place}
    yield from _filling(item, {"item_id": item.get("id")})
    yield {"type": "response.output_item.done", "item": item}


def _emptied(part: dict[str, Any]) -> dict[str, Any]:
    return part | {_PARTS[part["type"]][1]: ""} if part.get("type") in _PARTS else part


def _filling(part: dict[str, Any], place: Event) -> Iterator[Event]:
    if part.get("type") in _PARTS:
        stem, field = _PARTS[part["type"]]
        more = {"logprobs": []} if stem == "output_text" else {"name": part["name"]} if "name" in part else {}
        yield {"type": f"response.{stem}.delta", "delta": part.get(field, ""), **place, **more}
        yield {"type": f"response.{stem}.done", field: part.get(field, ""), **place, **more}


def _block_events(block: dict[str, Any]) -> Iterator[Event]:
    kind = block.get("type")
    fields = {"text": ("text",), "thinking": ("thinking", "signature")}.get(str(kind), ())
    begun = block | dict.fromkeys(fields, "")
    deltas = [{"type": f"{field}_delta", field: block.get(field, "")} for field in fields]
    if kind == "tool_use":
        begun["input"], deltas = {}, [{"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))}]
    yield {"type": "content_block_start", "content_block": begun}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
