"""SQLite, as the job's Python has it."""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path
from typing import Any

from .engine import MAX_ROWS, Refused, without_client_commands

_FAULTS = (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError)
# Writes are let through here, since `query_only` stops them and virtual tables ask for them in order to read.
_HARMLESS_ACTIONS = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("SELECT", "READ", "FUNCTION", "RECURSIVE", "INSERT", "UPDATE", "DELETE")
}
_DESCRIBING = re.compile(r"(?i)(?:table|index)_(?:x?info|list)|foreign_key_list")
# `.schema` shows these, and only SQLite may make them.
_OWN_TABLE = re.compile(r"(?im)^CREATE TABLE (?:IF NOT EXISTS )?[\"']?sqlite_(?:sequence|stat\d)\b.*;")
_ESCAPE = re.compile(r"\\(?:\\|u([0-9a-fA-F]{4}))")


class SqliteDatabase:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = lambda data: data.decode(errors="backslashreplace")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(_authorize)

    def rows(self, query: str) -> list[Any]:
        cursor = self._connection.cursor()
        try:
            if cursor.execute(query).description is None:
                raise Refused("it is not a query")
            return cursor.fetchmany(MAX_ROWS + 1)
        except _FAULTS as error:
            raise Refused(f"SQLite says: {error}") from error
        finally:
            cursor.close()

    def close(self) -> None:
        self._connection.close()


class SqliteEngine:
    def load(self, file: Path, is_script: bool) -> SqliteDatabase:
        try:
            if not is_script:
                return SqliteDatabase(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True, isolation_level=None))
            connection = sqlite3.connect(":memory:", isolation_level=None)
            if sqlite3.sqlite_version_info < (3, 50):  # later ones dump control characters with it
                connection.create_function("unistr", 1, _unistr)
            script = without_client_commands(file.read_bytes().decode(), sqlite3.complete_statement)
            connection.executescript(_OWN_TABLE.sub("", script))
            # A dump writes its virtual tables straight into the schema, which has to be read again.
            connection.execute("PRAGMA writable_schema = RESET")
            return SqliteDatabase(connection)
        except _FAULTS as error:
            raise Refused(f"SQLite says: {error}") from error


def _authorize(action: int, name: str | None, value: str | None, *others: str | None) -> int:
    only_asks = action == sqlite3.SQLITE_PRAGMA and (value is None or _DESCRIBING.fullmatch(name or ""))
    return sqlite3.SQLITE_OK if only_asks or action in _HARMLESS_ACTIONS else sqlite3.SQLITE_DENY


def _unistr(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\\", text)


ENGINE = SqliteEngine
