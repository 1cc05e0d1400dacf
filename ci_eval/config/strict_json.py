"""JSON as its standard has it, within limits: no NaN, no infinity, and no nesting without end."""

from __future__ import annotations

import json
import math
from typing import Any

from ci_eval.config.document import MAX_DEPTH


def _refuse(word: str) -> float:
    raise ValueError(f"{word[:40]} is not a number that JSON can hold")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key `{key[:80]}` is there twice")
        found[key] = value
    return found


_DECODER = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite, object_pairs_hook=without_repeats)


def parse_at(text: str, position: int) -> tuple[Any, int]:
    """The value that starts there, and where it ends. Raises `ValueError`."""
    try:
        value, end = _DECODER.raw_decode(text, position)
    except RecursionError as error:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from error
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not (level := [inner for holder in holders for inner in holder]):
            return value, end
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def parse(text: str) -> Any:
    value, end = parse_at(text, len(text) - len(text.lstrip(" \t\r\n")))
    if text[end:].strip(" \t\r\n"):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def show(value: Any, limit: int = 80) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else text[: limit - 1] + "…"
