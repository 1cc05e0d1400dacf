"""PostgreSQL, as a service of the job. psql loads a script, and a user who may only read runs the queries."""

from __future__ import annotations

import itertools
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import psycopg  # type: ignore[import-not-found, unused-ignore]

from ...services.running import HOST, RunningService
from .engine import MAX_ROWS, Refused
from .psql_scripts import first_fault, into_database

_OWNER, _READER = "postgres", "ci_eval_reader"


class PostgresDatabase:
    def __init__(self, engine: PostgresEngine, name: str) -> None:
        self._engine, self._name = engine, name
        self._connection = engine.connect(_READER, name)

    def rows(self, query: str) -> list[Any]:
        try:
            self._connection.execute("BEGIN READ ONLY")
            # Only one statement, and only a query, can stand in the declaration of a cursor.
            with self._connection.cursor("answer", scrollable=False) as cursor:
                return list(cursor.execute(query).fetchmany(MAX_ROWS + 1))
        except (psycopg.Error, ValueError, OverflowError) as error:
            if self._connection.closed:
                raise ConnectionError(f"PostgreSQL ended the session: {error}") from error
            said = (isinstance(error, psycopg.Error) and error.diag.message_primary) or error
            is_query = re.match(r"(?i)\W*(?:select|with|values|table)\b", query)
            raise Refused(f"PostgreSQL says: {said}" + ("" if is_query else "; only a query can run")) from error
        finally:
            if not self._connection.closed:
                self._connection.execute("ROLLBACK")
                self._connection.execute("DISCARD ALL")

    def close(self) -> None:
        self._connection.close()
        self._engine.drop(self._name)


class PostgresEngine:
    def __init__(self, service: dict[str, Any]) -> None:
        self._service = RunningService(**service)
        self._service.start(waits=False)
        self._password = (self._service.data / "password").read_text().strip()
        self._numbers = itertools.count()
        with self.connect(_OWNER, "template1") as template:
            template.execute(f"CREATE ROLE {_READER} LOGIN BYPASSRLS PASSWORD '{self._password}'")
            template.execute(f"GRANT pg_read_all_data TO {_READER}")
            # A cursor is then planned as the query alone would be.
            template.execute(f"ALTER ROLE {_READER} SET cursor_tuple_fraction = 1")
            # They reach the sessions of other databases.
            template.execute("REVOKE ALL ON FUNCTION pg_terminate_backend, pg_cancel_backend FROM PUBLIC")
        self._owner = self.connect(_OWNER, "postgres")

    def connect(self, user: str, name: str) -> Any:
        address = {"host": HOST, "port": self._service.port, "sslmode": "disable", "gssencmode": "disable"}
        return psycopg.connect(
            **address, user=user, password=self._password, dbname=name, autocommit=True, prepare_threshold=None
        )

    def load(self, file: Path, is_script: bool) -> PostgresDatabase:
        name = f"ci_eval_{next(self._numbers)}"
        self._owner.execute(f"CREATE DATABASE {name}")
        settings = {"PGHOST": HOST, "PGPORT": str(self._service.port), "PGPASSWORD": self._password}
        done = subprocess.run(
            ["psql", "-Xqb", "-v", "ON_ERROR_ROLLBACK=on", "-U", _OWNER, "-d", name, "-f", "-"],
            input=into_database(file.read_bytes().decode(), name).encode(),
            env=os.environ | settings | {"LC_ALL": "C.UTF-8", "PGCLIENTENCODING": "UTF8"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        log = done.stderr.decode(errors="replace")
        if done.returncode:
            raise ConnectionError(f"psql ended with status {done.returncode}: {log[-300:]}")
        if fault := first_fault(log):
            self.drop(name)
            raise Refused(f"PostgreSQL says: {fault}")
        self._owner.execute(f"GRANT CONNECT ON DATABASE {name} TO {_READER}")
        return PostgresDatabase(self, name)

    def drop(self, name: str) -> None:
        self._owner.execute(f"DROP DATABASE {name} (FORCE)")


ENGINE = PostgresEngine
