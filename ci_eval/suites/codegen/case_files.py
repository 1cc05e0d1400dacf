"""Reads a cases file, in any of its formats, into entries that remember their lines."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator

from ci_eval.config.document import MAX_BYTES, Node, read_yaml
from ci_eval.config.json_files import read_json, read_json_lines
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.case_table import read_table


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
    if (text := decode(data, file)).strip():
        yield from _entries_of(read_json(text, file, "check the commas and quotes"), file)


def _read_json_lines(data: bytes, file: str) -> Iterator[Section]:
    return read_json_lines(decode(data, file), file)


READERS: dict[str, Callable[[bytes, str], Iterator[Section]]] = {
    ".yml": _read_yaml,
    ".yaml": _read_yaml,
    ".json": _read_json,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".csv": read_table,
    ".tsv": read_table,
    ".txt": read_table,  # what a spreadsheet calls its UTF-16 export
}
