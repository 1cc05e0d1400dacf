"""Reads a cases file, in any of its formats, into entries that remember their lines."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterator

from ci_eval.config.document import MAX_BYTES, Node, read_yaml
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.suites.codegen import strict_json
from ci_eval.suites.codegen.case_table import read_table

_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")


def read_entries(data: bytes, file: str) -> list[Section]:
    reader = READERS.get(posixpath.splitext(file)[1].lower())
    if reader is None:
        raise ConfigError(f"{file}: this is not a kind of cases file; save it as one of {', '.join(READERS)}")
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{file} is over {MAX_BYTES // 2**20} MiB; split it into several files")
    return list(reader(data, file))


def _entries_of(root: Node, file: str) -> Iterator[Section]:
    if isinstance(root.children, list):
        yield from (Section(file, node) for node in root.children)
    elif isinstance(root.value, dict) and "id" in root.value:
        yield Section(file, root)
    elif root.value is not None:
        raise Section(file, root).error("a cases file is a list of cases, or one case with an `id`; write it so")


def _read_yaml(data: bytes, file: str) -> Iterator[Section]:
    return _entries_of(read_yaml(data, file), file)


def _read_json(data: bytes, file: str) -> Iterator[Section]:
    text = decode(data, file)
    if text.strip():
        _parse(text, file, 1, "check the commas and quotes")
        yield from _entries_of(_Locator(text).node(depth=2), file)


def read_json_lines(data: bytes, file: str) -> Iterator[Section]:
    for number, line in enumerate(decode(data, file).split("\n"), 1):
        if line.strip():
            yield Section.from_value(_parse(line, file, number, "put one whole case on each line"), file, number)


def _parse(text: str, file: str, line: int, fix: str) -> object:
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
    if (before, after) == ("[", ""):
        return "for a list that spans lines, name the file .json"
    if before.startswith("{") and before.endswith("}") and after.startswith("{"):
        return "put each case on a line of its own, and name the file .jsonl"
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


READERS: dict[str, Callable[[bytes, str], Iterator[Section]]] = {
    ".yml": _read_yaml,
    ".yaml": _read_yaml,
    ".json": _read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".csv": read_table,
    ".tsv": read_table,
    ".txt": read_table,  # what a spreadsheet calls its UTF-16 export
}
