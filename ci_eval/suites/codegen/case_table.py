"""Cases in a table. Structured cells hold JSON."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from ci_eval.config import strict_json
from ci_eval.config.section import Section, suggest
from ci_eval.suites.codegen.entry import FILE_KEY, CaseEntry
from ci_eval.suites.codegen.table_rows import named_cells, read_rows

_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?|summe|gesamt|合计|总计|合計", re.IGNORECASE)
_JSON_COLUMNS = ("vars", "input", "args", "expected", "pairs")
# The cell is left as it is where it is not JSON, and is then checked like the same text in any other format.
_MAYBE_JSON_COLUMNS = ("desired_schema", "expected_json_out", "tags")


def read_table(data: bytes, file: str) -> Iterator[Section]:
    table = read_rows(data, file, _is_header, "that includes `id`")
    columns = list(map(_column_name, table.header))
    for cell, name in zip(table.header, columns, strict=True):
        if name and name not in CaseEntry.model_fields:
            raise table.place.error(f"the column `{cell}` is unknown; {suggest(name, CaseEntry.model_fields)}")
        if name and columns.count(name) > 1:
            raise table.place.error(f"the column `{cell}` is there twice; keep one")
    for number, (cells, row) in enumerate(table.rows):
        if _is_total(cells, islice((above for above, _ in table.rows), number)):
            raise row.error("this row looks like a total of those above it; remove it, or give the case another id")
        values = {key: _value(key, cell, row) for key, cell in named_cells(columns, cells, row).items() if cell.strip()}
        yield Section.from_value(values, row.file, row.node.line)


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


def _is_header(cells: list[str]) -> bool:
    columns = set(map(_column_name, cells))
    return "id" in columns and bool((columns - {"id"}) & CaseEntry.model_fields.keys())


def _column_name(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
    return next((key for key in CaseEntry.model_fields if key.replace("_", "") == name.replace("_", "")), name)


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
