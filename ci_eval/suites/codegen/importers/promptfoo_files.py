"""Finds and reads the files that a promptfoo config names."""

from __future__ import annotations

import glob
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ci_eval.config.document import MAX_DEPTH, read_yaml
from ci_eval.config.json_files import read_json_lines
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.table_rows import NoHeaderError, named_cells, read_rows

FILE = "file://"
DATA = (".yaml", ".yml", ".json", ".jsonl")
PROGRAM = re.compile(r"\.(?:[cm]?[jt]s|py|go|rb|sh|bash|pl)(?::[\w.]+)?$|^(?:exec|package):")


def find_files(name: str, folder: Path) -> list[Path]:
    """A name that matches nothing is given back, so that reading it fails."""
    pattern = name.removeprefix(FILE).replace("\\", "/")
    return sorted(set(_matches(pattern, folder))) or [folder / pattern]


def _matches(pattern: str, folder: Path) -> list[Path]:
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [path for choice in braces[1].split(",") for path in _matches(before + choice + after, folder)]
    found = glob.glob(pattern, root_dir=folder, recursive=True)
    return [folder / each for each in found if (folder / each).is_file()]


def read_text(path: Path) -> str:
    return decode(path.read_bytes(), str(path))


def read_data(path: Path, folder: Path | None = None) -> Any:
    """With each `$ref` replaced by what it names, in `folder` or else beside the file."""
    whole = _parse(path)
    return _resolved(whole, whole, (folder or path.parent) / path.name, 0)


def read_records(path: Path, likely_columns: Collection[str]) -> list[dict[str, str]]:
    """The header is the first line to name a likely column or one of promptfoo's own, and else the first of all."""
    data = path.read_bytes()
    try:
        table = read_rows(
            data, str(path), lambda cells: any(each in likely_columns or each[:2] == "__" for each in cells), ""
        )
    except NoHeaderError:
        table = read_rows(data, str(path), any, "for the variables")
    return [named_cells(table.header, cells, row) for cells, row in table.rows]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_jinja(nunjucks: str) -> str:
    """promptfoo sends a text with a tag that is never closed as it stands."""
    if re.search(r"\{%[^%]*\Z|\{\{[^}]*\Z|\{#[^#]*\Z", nunjucks) and "endraw" not in nunjucks:
        return f"{{% raw %}}{nunjucks}{{% endraw %}}\n"
    return re.sub(r"(\{\{[^{}]*\|\s*)dump\b", r"\1tojson", nunjucks) + "\n"


def _parse(path: Path) -> Any:
    if path.suffix == ".jsonl":
        return [row.value for row in read_json_lines(read_text(path), str(path))]
    return read_yaml(path.read_bytes(), str(path)).value


def _resolved(value: Any, whole: Any, path: Path, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ConfigError(f"{path}: a `$ref` leads back to itself; write the value out")
    if isinstance(value, list):
        return [_resolved(each, whole, path, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    if not isinstance(reference := value.get("$ref"), str) or "://" in reference.removeprefix(FILE):
        # These hold JSON Schemas, whose references are their own.
        kept = ("assert", "config")
        return {key: each if key in kept else _resolved(each, whole, path, depth + 1) for key, each in value.items()}
    file, _, pointer = reference.removeprefix(FILE).partition("#")
    if file:
        whole = _parse(path := path.parent / file)
    place = Section.from_value(whole, str(path))
    for key in filter(None, pointer.split("/")):
        place = place.at(int(key) if key.isdecimal() and isinstance(place.value, list) else key)
    if place.value is None:
        raise ConfigError(f"{path}: the `$ref` to `{reference}` leads nowhere; check its path")
    found = _resolved(place.value, whole, path, depth + 1)
    return found | {key: each for key, each in value.items() if key != "$ref"} if isinstance(found, dict) else found
