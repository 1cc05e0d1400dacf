"""Cases in a table, as a spreadsheet or a person saves one. Structured cells hold JSON."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from ci_eval.config import strict_json
from ci_eval.config.document import MAX_BYTES
from ci_eval.config.section import Section, suggest
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.entry import FILE_KEY, CaseEntry

_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?|summe|gesamt|合计|总计|合計", re.IGNORECASE)
_DELIMITERS = (",", ";", "\t", "|")
_MAX_TITLE_LINES = 50
_JSON_COLUMNS = ("vars", "input", "args", "expected", "pairs")
# The cell is left as it is where it is not JSON, and is then checked like the same text in any other format.
_MAYBE_JSON_COLUMNS = ("desired_schema", "expected_json_out", "tags")


def read_table(data: bytes, file: str) -> Iterator[Section]:
    lines = io.StringIO(decode(data, file), newline="\n").readlines()
    if not "".join(lines).strip():
        return
    start, delimiter, columns = _find_header(lines, file)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    rows = csv.reader(lines[start:], delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    line, entries = start + 1, []
    try:
        for cells in rows:
            # Backticks alone close a code fence, whose opening was taken for a title.
            if any(cell.strip().strip("`") for cell in cells) and list(map(_column_name, cells)) != columns:
                entries.append((cells, Section.from_value(None, file, line)))
            line = start + rows.line_num + 1
    except csv.Error as error:
        fix = "close the quote, and double each quote inside a cell"
        raise ConfigError(f"{file}:{line}: this row is not valid CSV ({error}); {fix}") from error
    for number, (cells, row) in enumerate(entries):
        if _is_total(cells, islice((above for above, _ in entries), number)):
            raise row.error("this row looks like a total of those above it; remove it, or give the case another id")
        yield _entry(columns, cells, row)


def _is_total(cells: list[str], above: Iterable[list[str]]) -> bool:
    """A case may be called "total". It then fills the cells that the others fill, and holds none of their sums."""
    if not _TOTAL.fullmatch(next(cell.strip() for cell in cells if cell.strip())):
        return False
    for own, *column in zip_longest(cells, *above, fillvalue=""):
        if column and not own.strip() and all(map(str.strip, column)):
            return True
        with suppress(ValueError):
            if len(column) > 1 and math.isclose(float(own), sum(map(float, column))):
                return True
    return False


def _find_header(lines: list[str], file: str) -> tuple[int, str, list[str]]:
    """The first line to name the `id` column and another. Whatever is above it is a title."""
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
            columns = list(map(_column_name, cells))
            if "id" not in columns or not (set(columns) - {"id"}) & CaseEntry.model_fields.keys():
                continue
            header = Section.from_value(None, file, index + 1)
            for cell, name in zip(cells, columns, strict=True):
                if name and name not in CaseEntry.model_fields:
                    raise header.error(f"the column `{cell}` is unknown; {suggest(name, CaseEntry.model_fields)}")
                if name and columns.count(name) > 1:
                    raise header.error(f"the column `{cell}` is there twice; keep one")
            return index, delimiter, columns
    raise ConfigError(
        f"{file}:1: found no header; begin with a row of column names that includes `id`, "
        "with commas, semicolons or tabs between them"
    )


def _column_name(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
    return next((key for key in CaseEntry.model_fields if key.replace("_", "") == name.replace("_", "")), name)


def _entry(columns: list[str], cells: list[str], row: Section) -> Section:
    values = {}
    for index, cell in enumerate(cells):
        if not cell.strip():
            continue
        if index >= len(columns) or not columns[index]:
            raise row.error(f"cell {index + 1} is under no column name; name its column, or quote the cell before it")
        values[columns[index]] = _value(columns[index], cell, row)
    return Section.from_value(values, row.file, row.node.line)


def _value(column: str, cell: str, row: Section) -> Any:
    text = cell.strip()
    if column in _JSON_COLUMNS:
        try:
            return strict_json.parse(text)
        except ValueError as error:
            fix = 'write a number like 1234.5, and text in straight quotes like "007"'
            raise row.error(f"{column}: not valid JSON: `{text:.60}` ({error}); {fix}") from error
    if text.startswith(("{", "[")) and (column in _MAYBE_JSON_COLUMNS or FILE_KEY in text):
        with suppress(ValueError):
            return strict_json.parse(text)
    if column == "tags":
        return [tag.strip() for tag in re.split("[,;]", text) if tag.strip()]
    return text if column in ("id", "name", "function", "must_pass", "ordered") else cell
