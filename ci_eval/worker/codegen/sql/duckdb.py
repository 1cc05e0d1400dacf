"""DuckDB, from its Python package."""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path
from typing import Any

import duckdb  # type: ignore[import-not-found, unused-ignore]

from .engine import MAX_ROWS, Refused, without_client_commands

# With one thread, rows come in the same order and sums are rounded the same way each time.
_SETTINGS = {"threads": 1, "enable_external_access": False, "autoinstall_known_extensions": False}
_FAULTS = (duckdb.Error, ValueError, OverflowError, MemoryError)


class DuckDbDatabase:
    def __init__(self, file: Path) -> None:
        self._database = duckdb.connect(str(file), read_only=True, config=_SETTINGS | {"lock_configuration": True})

    def rows(self, query: str) -> list[Any]:
        try:
            # A session of its own, which takes its temporary objects with it.
            with self._database.cursor() as session:
                _check(query, [statement.type.name for statement in session.extract_statements(query)])
                rows = session.execute(query).fetchmany(MAX_ROWS + 1)
                is_single = [str(column[1]) == "FLOAT" for column in session.description]
        except _FAULTS as error:
            raise _refusal(error) from error
        return [list(map(_as_shown, row, is_single)) for row in rows]

    def close(self) -> None:
        self._database.close()


class DuckDbEngine:
    def load(self, file: Path, is_script: bool) -> DuckDbDatabase:
        try:
            if not is_script:
                return DuckDbDatabase(file)
            # The file's name is that of the catalog, which a query can see.
            built = file.with_suffix(".built") / "memory.duckdb"
            built.parent.mkdir(exist_ok=True)
            built.unlink(missing_ok=True)
            with duckdb.connect(str(built), config=_SETTINGS) as database:
                database.execute(without_client_commands(file.read_bytes().decode(), sqlite3.complete_statement))
            return DuckDbDatabase(built)
        except _FAULTS as error:
            raise _refusal(error) from error


def _check(query: str, kinds: list[str]) -> None:
    if len(kinds) > 1:
        raise Refused("it is more than one statement")
    # A PIVOT counts as several, since it first makes a temporary type.
    if kinds != ["SELECT"] and not (kinds == ["MULTI"] and re.search(r"(?i)\bpivot", query)):
        raise Refused("it is not a query, and the database is read-only")


def _as_shown(value: Any, is_single: bool) -> Any:
    """Python would give the FLOAT 1.1 as 1.100000023841858."""
    return float(f"{value:.7g}") if is_single and value is not None and abs(value) < 1e7 else value


def _refusal(error: BaseException) -> Refused:
    return Refused(f"DuckDB says: {str(error).strip().partition(chr(10))[0]}")


ENGINE = DuckDbEngine
