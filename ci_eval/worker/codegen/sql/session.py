"""The child that holds an engine and its databases, and answers one request on each line."""

from __future__ import annotations

import importlib
import json
import math
from pathlib import Path
from typing import Any

from ..values import plain
from .engine import MAX_ROWS, Database, Engine, Refused

# PostgreSQL has a session for each, and allows 100.
_MAX_DATABASES = 64


class SqlSession:
    def __init__(self, dialect: str, settings: dict[str, Any]) -> None:
        self._engine: Engine = importlib.import_module(f"{__package__}.{dialect}").ENGINE(**settings)
        self._databases: dict[str, Database] = {}  # the longest unused first

    def answer(self, file: str, is_script: bool, query: str | None) -> dict[str, Any]:
        """With no query, it loads the database. With one, it gives nothing unless that was done."""
        try:
            if query is None:
                self._databases[file] = self._engine.load(Path(file), is_script)
                if len(self._databases) > _MAX_DATABASES:
                    self._databases.pop(next(iter(self._databases))).close()
            if query is None or file not in self._databases:
                return {}
            database = self._databases[file] = self._databases.pop(file)
            if len(rows := database.rows(query)) > MAX_ROWS:
                return {"error": f"it gives over {MAX_ROWS:,} rows"}
            return {"value": json.dumps(_finite(plain(rows)), default=str)}
        except Refused as refusal:
            return {"error": str(refusal)}


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become text."""
    if isinstance(value, list):
        return list(map(_finite, value))
    if isinstance(value, dict):
        return {str(key): _finite(each) for key, each in value.items()}
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
