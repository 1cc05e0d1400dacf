"""The rows of a table, as a spreadsheet or a person saves one."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

from ci_eval.config.document import MAX_BYTES
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError

_DELIMITERS = (",", ";", "\t", "|")
_MAX_TITLE_LINES = 50


class NoHeaderError(ConfigError):
    pass


@dataclass(frozen=True)
class Table:
    header: list[str]
    place: Section  # of the header
    rows: list[tuple[list[str], Section]]


def read_rows(data: bytes, file: str, is_header: Callable[[list[str]], bool], header_hint: str) -> Table:
    """Whatever is above the first line that `is_header` is a title. `header_hint` says what that line must have."""
    lines = io.StringIO(decode(data, file), newline="\n").readlines()
    if not "".join(lines).strip():
        return Table([], Section.from_value(None, file, 1), [])
    if not (found := _find_header(lines, is_header)):
        raise NoHeaderError(
            f"{file}:1: found no header; begin with a row of column names {header_hint}, "
            "with commas, semicolons or tabs between them"
        )
    start, delimiter, header = found
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    line, rows, names = start + 1, [], _letters(header)
    try:
        for cells in reader:
            # Backticks alone close a code fence, whose opening was taken for a title.
            if line > start + 1 and any(cell.strip().strip("`") for cell in cells) and _letters(cells) != names:
                rows.append((cells, Section.from_value(None, file, line)))
            line = start + reader.line_num + 1
    except csv.Error as error:
        fix = "close the quote, and double each quote inside a cell"
        raise ConfigError(f"{file}:{line}: this row is not valid CSV ({error}); {fix}") from error
    return Table(header, Section.from_value(None, file, start + 1), rows)


def named_cells(columns: list[str], cells: list[str], row: Section) -> dict[str, str]:
    named = {}
    for number, (column, cell) in enumerate(zip_longest(columns, cells, fillvalue=""), 1):
        if column:
            named[column] = cell
        elif cell.strip():
            raise row.error(f"cell {number} is under no column name; name its column, or quote the cell before it")
    return named


def _find_header(lines: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]] | None:
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if is_header(cells := [cell.strip().strip('"') for cell in line.split(delimiter)]):
                return index, delimiter, cells
    return None


def _letters(cells: list[str]) -> list[str]:
    """By which a header is known where it is repeated."""
    return [re.sub(r"[\W_]+", "", cell[:200].lower()) for cell in cells]
