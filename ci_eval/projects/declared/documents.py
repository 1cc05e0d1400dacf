"""Reads a project's YAML and JSON, which may have any shape. One that cannot be read says nothing."""

from __future__ import annotations

import json
import re
from typing import Any

from ci_eval.config.document import Node, read_yaml
from ci_eval.config.text import decode, decode_leniently
from ci_eval.errors import ConfigError
from ci_eval.toolchains.declared import table

_STRING = r'("(?:\\.|[^"\\])*")'
_STRING_OR_COMMENT = re.compile(rf"(?s){_STRING}|//[^\n]*|/\*.*?\*/")


def yaml_table(data: bytes) -> dict[str, Any]:
    """Every scalar is text, as it was typed."""
    try:
        return table(_as_typed(_read_yaml(data, "")))
    except ConfigError:
        return {}


def why_unreadable(data: bytes, path: str) -> str:
    """Empty if it can be read."""
    try:
        (_read_json if path.endswith(".json") else _read_yaml)(data, path)
    except ConfigError as error:
        return str(error)
    return ""


def _read_yaml(data: bytes, path: str) -> Node:
    text = re.sub(r"(?m)(?<=\s)!(?:override|reset)\b", "", decode(data, path))  # Compose's own tags
    return read_yaml(text.encode(), path)


def json_table(data: bytes) -> dict[str, Any]:
    try:
        return table(_read_json(data, ""))
    except ConfigError:
        return {}


def _read_json(data: bytes, path: str) -> Any:
    """It may have comments, and commas at the ends of lists."""
    text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), decode_leniently(data))
    try:
        return json.loads(re.sub(rf"{_STRING}|,(?=\s*[\]}}])", r"\1", text))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}: not valid JSON ({error.msg}); fix that line") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid JSON ({error}); fix that value") from error


def listed(value: Any) -> list[Any]:
    """Many keys take one value, or a list of them."""
    return value if isinstance(value, list) else [value] if value else []


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _as_typed(node: Node) -> Any:
    if isinstance(node.children, dict):
        return {key: _as_typed(child) for key, child in node.children.items()}
    if isinstance(node.children, list):
        return list(map(_as_typed, node.children))
    return None if node.value is None else node.spelling
