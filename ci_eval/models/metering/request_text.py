"""Requests to a model as indented lines, so that a person can read one and compare two."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from ci_eval.models.base import without_surrogates
from ci_eval.models.http.calls import ModelCall

# These come last, in the order that a model reads them. Each may repeat what the request before held.
_CONTENT = ("tools", "system", "instructions", "messages", "input", "inputs", "prompt", "suffix")
_DEEPEST = 40


def request_texts(calls: Sequence[ModelCall]) -> Iterator[str]:
    """What a request repeats of the one before takes a single line, or a long conversation would fill a report."""
    before: Any = {}
    for call in calls:
        body = call.body
        parameters = {key: body[key] for key in sorted(body.keys() - {"model", *_CONTENT})}
        shown = {"route": urlsplit(call.url).path, "model": body.get("model"), "parameters": parameters}
        shown |= {"query": dict(call.query), "headers": dict(sorted(call.headers.items()))}
        shown |= {key: _shortened(body[key], before.get(key)) for key in _CONTENT if key in body}
        lines = (line for key, value in shown.items() if value for line in _lines(f"{key}:", value, _DEEPEST))
        yield without_surrogates("\n".join(lines))
        before = body


def _shortened(value: Any, before: Any) -> Any:
    if value and json.dumps(value) == json.dumps(before):
        return "(as in the request before)"
    if not isinstance(value, list) or not isinstance(before, list):
        return value
    pairs = zip(map(json.dumps, value), map(json.dumps, before), strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return [f"(the first {shared} of the request before)", *value[shared:]] if shared else value


def _lines(label: str, value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str) and "\n" in value:
        yield f"{label} |"
        yield from (f"  {line}" for line in value.split("\n"))
    elif value and depth and isinstance(value, dict | list):
        if isinstance(value, dict):
            inner = [line for key, each in value.items() for line in _lines(f"{key}:", each, depth - 1)]
        else:
            inner = [line for each in value for line in _lines("-", _role_first(each), depth - 1)]
        yield f"- {inner.pop(0)}" if label == "-" else label
        yield from (f"  {line}" for line in inner)
    else:
        yield f"{label} {value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)}"


def _role_first(turn: Any) -> Any:
    """Clients differ in the order of a turn's keys, which no model sees."""
    if not isinstance(turn, dict) or "role" not in turn:
        return turn
    return {key: turn[key] for key in sorted(turn, key=lambda key: (key != "role", key))}
