"""Sees what a request writes through SQLAlchemy or Django, and so which steps matter and which rows exist."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    model: type
    values: dict[str, Any]  # that will be the same in the next run of the same steps, unless they are drawn


class WriteWatcher:
    """For good, so only in a fork."""

    def __init__(self) -> None:
        self.sees_database = False
        self.rows: list[Row] = []  # that were inserted
        self._verbs: set[str] = set()
        if "sqlalchemy.orm" in sys.modules:
            event, orm, engine = (importlib.import_module(f"sqlalchemy.{each}") for each in ("event", "orm", "engine"))
            event.listen(engine.Engine, "before_cursor_execute", lambda _, cursor, text, *more: self._note(text))
            event.listen(orm.Mapper, "after_insert", lambda _, link, row: self._add(row, link.dialect.name))
        if "django.db.models" in sys.modules:
            for connection in sys.modules["django.db"].connections.all():
                connection.execute_wrappers.append(self._execute)
            sys.modules["django.db.models"].signals.post_save.connect(self._on_save)

    def start(self) -> None:
        self._verbs = set()

    def has_written(self, method: str) -> bool:
        """Many a page notes when its user was last seen, which leads nowhere new."""
        return not self._verbs.isdisjoint(("INSERT", "DELETE", *["UPDATE"] * (method != "get")))

    def _note(self, statement: str) -> None:
        self.sees_database = True
        self._verbs.add(statement.lstrip()[:6].upper())

    def _execute(self, execute: Callable[..., Any], statement: str, *arguments: Any) -> Any:
        self._note(statement)
        return execute(statement, *arguments)

    def _on_save(self, instance: Any, created: bool, **_: Any) -> None:
        if created:
            self.rows.append(Row(type(instance), {}))  # a test looks it up instead

    def _add(self, row: Any, dialect: str) -> None:
        # A database server goes on counting after a rollback.
        kinds = (str, int) if dialect == "sqlite" else (str,)
        self.rows.append(Row(type(row), {name: each for name, each in vars(row).items() if type(each) in kinds}))
