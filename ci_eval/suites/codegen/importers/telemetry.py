"""OpenTelemetry's GenAI spans and events, from an OTLP file or an SDK's console exporter, as rows of a plain log."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

Row = dict[str, Any]

_ENVELOPES = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords", "batches")
_MODEL_CALLS = ("chat", "text_completion", "generate_content", None)
# These ask no model for text, or repeat the messages of the calls inside them.
_OTHER_OPERATIONS = ("create_agent", "embeddings", "execute_tool", "invoke_agent", "invoke_workflow", "retrieval")
_SETTINGS = {"stop_sequences": "stop"}
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(\w+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")


def parsed(value: Any) -> Any:
    """Logs often hold JSON as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def is_telemetry(row: Row) -> bool:
    return any(key in _ENVELOPES for key in row) or any(key.startswith("gen_ai.") for key in _attributes(row))


def as_log_rows(rows: Iterable[Row], skipped: Counter[str]) -> Iterator[Row]:
    """One for each call of a model, whose span and events may lie in several rows."""
    spans: defaultdict[object, list[Row]] = defaultdict(list)
    for record in (record for row in rows for record in _records(row)):
        context = _dict(record.get("context")) or record
        span = next(filter(None, map(context.get, ("span_id", "spanId"))), None)
        spans[str(span) if str(span or "").strip("0x") else id(record)] += [record, *_dicts(record.get("events"))]
    for records in spans.values():
        attributes = {key: value for record in records for key, value in _attributes(record).items()}
        is_genai = any(key.startswith("gen_ai.") for key in attributes)
        operation = attributes.get("gen_ai.operation.name")
        if is_genai and operation in _MODEL_CALLS:
            yield _row(attributes, records)
        elif is_genai and operation not in _OTHER_OPERATIONS:
            skipped[f"a span whose operation is {operation!r:.40}, and not 'chat'"] += 1


def _row(attributes: Row, records: list[Row]) -> Row:
    asked, answers = (
        _dicts(parsed(attributes.get(f"gen_ai.{name}.messages") or attributes.get(f"gen_ai.{older}")))
        for name, older in (("input", "prompt"), ("output", "completion"))
    )
    if not asked:
        asked, answers = _from_numbered(attributes) if any(map(_NUMBERED.match, attributes)) else _from_events(records)
    request = {
        _SETTINGS.get(name, name): value
        for key, value in attributes.items()
        if (name := key.removeprefix("gen_ai.request.")) != key
    }
    reasons = parsed(attributes.get("gen_ai.response.finish_reasons"))
    reason = reasons[0] if isinstance(reasons, list) and reasons else None
    choices = [{"message": each, "finish_reason": each.get("finish_reason", reason)} for each in answers]
    system = parsed(attributes.get("gen_ai.system_instructions"))
    return {
        "provider": attributes.get("gen_ai.provider.name") or attributes.get("gen_ai.system"),
        "request": request | {"system": system, "messages": asked},
        "response": {"choices": choices},
    }


def _from_numbered(attributes: Row) -> tuple[list[Row], list[Row]]:
    messages: dict[str, dict[int, Row]] = {"prompt": {}, "completion": {}}
    for key, value in attributes.items():
        if found := _NUMBERED.match(key):
            messages[found[1]].setdefault(int(found[2]), {})[found[3]] = value
    asked, answers = ([each[number] for number in sorted(each)] for each in messages.values())
    return asked, answers


def _from_events(records: list[Row]) -> tuple[list[Row], list[Row]]:
    """Before version 1.37 of the conventions, each message was an event."""
    asked, answers = [], []
    for record in records:
        attributes = _attributes(record)
        name = str(
            attributes.get("event.name") or next(filter(None, map(record.get, ("eventName", "event_name", "name"))), "")
        )
        body = _dict(parsed(_plain(record.get("body")))) or attributes
        if found := _MESSAGE_EVENT.fullmatch(name):
            asked.append({"role": found[1]} | body)
        elif name == "gen_ai.choice":
            answers.append(_dict(parsed(body.get("message"))) | {"finish_reason": body.get("finish_reason")})
    return asked, answers


def _records(row: Row) -> Iterator[Row]:
    if not (inner := [key for key in row if key in _ENVELOPES]):
        yield row
    for each in (each for key in inner for each in _dicts(row[key])):
        yield from _records(each)


def _attributes(record: Row) -> Row:
    given = record.get("attributes", record)
    if isinstance(given, list):
        return {str(each.get("key")): _plain(each.get("value")) for each in _dicts(given)}
    return _dict(given)


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"kvlistValue": dict(inner)}:
            return _attributes({"attributes": inner.get("values", [])})
        case {"arrayValue": dict(inner)}:
            return list(map(_plain, _dicts(inner.get("values"))))
        case {"intValue": inner}:
            return int(inner) if str(inner).removeprefix("-").isdecimal() else inner
        case {"stringValue": inner} | {"doubleValue": inner} | {"boolValue": inner}:
            return inner
    return value


def _dict(value: Any) -> Row:
    return value if isinstance(value, dict) else {}


def _dicts(value: Any) -> list[Row]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
