"""Reads the JSON and JSON Lines that users write, and points at the line when it is wrong."""

from __future__ import annotations

import json
import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from ci_eval.config import strict_json
from ci_eval.config.document import Node
from ci_eval.config.section import Section
from ci_eval.errors import ConfigError


def read_json(text: str, file: str, fix: str) -> Node:
    """The outer two levels remember their lines."""
    parse_json(text, file, fix)
    return _locate(text, [])


def read_json_lines(text: str, file: str) -> Iterator[Section]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield Section.from_value(parse_json(line, file, "put one whole object on each line", number), file, number)


def parse_json(text: str, file: str, fix: str, line: int = 1) -> Any:
    """`fix` is the advice for a slip that is none of the usual ones."""
    try:
        return strict_json.parse(text)
    except json.JSONDecodeError as error:
        advice = _advice(text[: error.pos].strip(), text[error.pos :].strip()) or fix
        raise ConfigError(f"{file}:{line + error.lineno - 1}: not valid JSON ({error.msg}); {advice}") from error
    except ValueError as error:
        reached = [1]
        with suppress(ValueError):
            _locate(text, reached)
        line += reached[-1] - 1
        raise ConfigError(f"{file}:{line}: not valid JSON: {error}; fix that value") from error


def _advice(before: str, after: str) -> str:
    if after.startswith("```"):
        return "remove the code fence"
    if after.startswith(("//", "/*", "#")):
        return "remove the comment, as JSON has none"
    if (before.endswith(",") and after.startswith(("]", "}"))) or re.match(r",\s*[\]}]", after):
        return "remove the comma before the closing bracket"
    if before.startswith("{") and before.endswith("}") and after.startswith("{"):
        return "give each object a line of its own in a .jsonl file, or make them a list in a .json file"
    return ""


def _locate(text: str, reached: list[int]) -> Node:
    """Has the standard library's parser tell where each outer value starts. `reached` gets those lines in turn."""
    breaks = [found.start() for found in re.finditer("\n", text)]

    def scan(depth: int, _: str, position: int) -> tuple[Node, int]:
        reached.append(line := bisect(breaks, position) + 1)
        start, inner = (text, position + 1), partial(scan, depth - 1)
        if depth and text[position] == "[":
            members, end = json.decoder.JSONArray(start, inner)  # type: ignore[attr-defined]
            return Node([member.value for member in members], line, members), end
        if depth and text[position] == "{":
            children, end = json.decoder.JSONObject(start, True, inner, None, strict_json.without_repeats)  # type: ignore[attr-defined]
            return Node({key: child.value for key, child in children.items()}, line, children), end
        value, end = strict_json.parse_at(text, position)
        return Node(value, line), end

    return scan(2, text, len(text) - len(text.lstrip()))[0]
