"""Reads the JSON and JSON Lines that users write, and points at the line when it is wrong."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ci_eval.config import strict_json
from ci_eval.config.document import Node
from ci_eval.config.section import Section
from ci_eval.errors import ConfigError

_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")


def read_json(text: str, file: str, fix: str) -> Node:
    """The outer two levels remember their lines."""
    parse_json(text, file, fix)
    return _Locator(text).node(depth=2)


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
        line += _Locator(text).line_of_bad_value() - 1
        raise ConfigError(f"{file}:{line}: not valid JSON: {error}; mend that value") from error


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


class _Locator:
    """Finds the lines of the outer values in text whose syntax is known to be sound."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1

    def line_of_bad_value(self) -> int:
        try:
            self.node(depth=2)
        except (ValueError, IndexError, TypeError):
            return self._line
        return 1

    def node(self, depth: int) -> Node:
        opening = self._skip(_PUNCTUATION)
        line = self._line
        if not depth or opening not in "[{":
            value, end = strict_json.parse_at(self._text, self._position)
            self._move(end)
            return Node(value, line)
        self._position += 1
        members = []
        while self._skip(_SPACE) not in "]}":
            members.append(self.node(depth - 1))
        self._position += 1
        if opening == "[":
            return Node([member.value for member in members], line, members)
        children: dict[str, Node] = {}
        for key, member in zip(members[::2], members[1::2], strict=True):
            if children.setdefault(key.value, member) is not member:
                self._line = key.line
                raise ValueError("a key is there twice")
        return Node({key: child.value for key, child in children.items()}, line, children)

    def _skip(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._position)
        assert found
        self._move(found.end())
        return self._text[self._position]

    def _move(self, end: int) -> None:
        self._line += self._text.count("\n", self._position, end)
        self._position = end
