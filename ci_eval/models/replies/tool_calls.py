"""An answer that comes as the argument of a tool call."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ci_eval.models.replies.syntax import is_code

_ANSWER_NAMES = {"code", "source", "source_code", "solution", "program", "completion", "answer", "content", "file_text"}
_MAX_DEPTH = 6


def answer_among(text: str, arguments: Sequence[str]) -> str:
    """The reply's own text if it has code; otherwise the likeliest text in its calls' arguments, if there is one."""
    if not arguments or "```" in text or is_code(text):
        return text
    found = [each for given in arguments for each in _texts(_parsed(given), "", _MAX_DEPTH) if each[1].strip()]
    # By what it is called and what it holds, never by whether it is right.
    ranked = ((name.lower() in _ANSWER_NAMES, is_code(value), len(value), value) for name, value in found)
    return max(ranked, default=(text,))[-1]


def _parsed(arguments: str) -> Any:
    """A custom tool takes plain text, and models put raw line breaks in JSON."""
    try:
        value = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        return arguments
    return value if isinstance(value, dict) else arguments


def _texts(value: Any, name: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list) and depth:
        for key, each in value.items() if isinstance(value, dict) else ((name, each) for each in value):
            yield from _texts(each, key, depth - 1)
