"""Reads YAML into values that remember their line.

Only what JSON would call a number, a boolean or null becomes one: `001507`, `no` and `2024-01-02` stay text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from ci_eval.config.text import decode
from ci_eval.errors import ConfigError

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 64
# Counted with aliases expanded, which is what stops an alias bomb.
MAX_VALUES = 5_000_000
MAX_ALIASED_CHARACTERS = 4 * MAX_BYTES

_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelling in (word, word.title(), word.upper())
} | {"": None, "~": None}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Node:
    value: Any
    line: int
    children: dict[str, Node] | list[Node] | None = None
    spelling: str | None = None  # a scalar as it was typed
    values: int = 1
    characters: int = 0
    height: int = 0


def read_yaml(data: bytes, name: str) -> Node:
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{name} is over {MAX_BYTES // 2**20} MiB; split it into several files")
    text = decode(data, name)
    try:
        return _Builder(text, name).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise ConfigError(f"{name}:{line + 1}: not valid YAML ({error.problem}); {_advice(text, line)}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{name}: not valid YAML ({error}); remove the control character") from error


def _advice(text: str, line: int) -> str:
    failing = "".join(text.split("\n")[line : line + 1])
    if failing.startswith("```"):
        return "remove the code fence"
    if "\t" in failing:
        return "indent with spaces, not tabs"
    # It looks like a space and counts as a letter, so the parser stumbles only further on.
    if found := re.search(r"(?m)(?:^[ -]*|:)\xa0", text):
        number = text.count("\n", 0, found.start()) + 1
        return f"line {number} has a no-break space, as text copied from a web page can; type a plain one"
    return "check the indentation, and quote text with `:` or `{`"


class _Builder:
    """Works from the parser's events, so that each limit applies before the memory is spent."""

    def __init__(self, text: str, name: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._name = name
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if root and node.value is not None:
                    raise self._error(node.line, "a second YAML document begins here; remove the `---` above it")
                root = root or node
        return root or Node(None, 1)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"`*{event.anchor}` refers to no finished anchor; define it above, or quote it")
            node = self._anchors[event.anchor]
            self._check_depth(depth + node.height, line)
            return node
        self._check_depth(depth, line)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(line, f"the tag `{event.tag}` is not supported; remove it, or quote the value")
        if isinstance(event, yaml.ScalarEvent):
            value = _resolve(event.value) if event.implicit[0] and not event.tag else event.value
            node = Node(value, line, spelling=event.value, characters=len(event.value))
        else:
            members = []
            while not isinstance(member := next(self._events), yaml.CollectionEndEvent):
                members.append(self._node(member, depth + 1))
            node = self._collection(members, line, is_mapping=isinstance(event, yaml.MappingStartEvent))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, members: list[Node], line: int, *, is_mapping: bool) -> Node:
        values = 1 + sum(member.values for member in members)
        characters = sum(member.characters for member in members)
        height = 1 + max((member.height for member in members), default=0)
        if values > MAX_VALUES or characters > MAX_ALIASED_CHARACTERS:
            raise self._error(line, "this expands to too much data; use fewer aliases, or split the file")
        if not is_mapping:
            return Node([member.value for member in members], line, members, None, values, characters, height)
        children = self._pairs(members)
        value = {key: child.value for key, child in children.items()}
        return Node(value, line, children, None, values, characters, height)

    def _pairs(self, members: list[Node]) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, node in zip(members[::2], members[1::2], strict=True):
            if key.spelling is None:
                raise self._error(key.line, "a key must be plain text; quote a value that begins with `{` or `[`")
            if key.spelling in own:
                raise self._error(key.line, f"`{key.spelling}` is also on line {own[key.spelling].line}; keep one")
            if key.spelling != "<<":
                # A value takes its key's line, which is where a reader looks for a block.
                own[key.spelling] = Node(node.value, key.line, node.children, node.spelling)
                continue
            for source in node.children if isinstance(node.children, list) else [node]:
                if not isinstance(source.children, dict):
                    raise self._error(key.line, "`<<` merges mappings only; point it at a mapping's anchor")
                merged = source.children | merged
        return merged | own

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(line, f"this is nested more than {MAX_DEPTH} levels deep; flatten it")

    def _error(self, line: int, message: str) -> ConfigError:
        return ConfigError(f"{self._name}:{line}: {message}")


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text
