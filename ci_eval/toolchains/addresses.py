"""The addresses of database servers in a project's variables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from ci_eval.toolchains.service_options import HOST_NAME, KINDS

LOCAL_HOSTS = ("", "localhost", "127.0.0.1", "0.0.0.0", "[::1]")
_URL = (
    r"(?:jdbc:|r2dbc:)?(?:%s)(?:\+(?!srv)\w+)?://(?:(?P<user>[^:/\s]*)(?::(?P<password>\S*))?@)?"
    r"(?P<host>[\w.-]*|\[::1\])(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^?\s]*))?(?:\?(?P<query>\S*))?"
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int | None
    user: str
    password: str
    database: str


def addresses_of(kind: str, variables: Mapping[str, str]) -> Iterator[Address]:
    for value in variables.values():
        found = re.fullmatch(_URL % KINDS[kind].schemes, value)
        if not found or not (found["host"] in LOCAL_HOSTS or re.match(HOST_NAME, found["host"])):
            continue
        query = dict(parse_qsl(found["query"] or ""))
        user, password, database = (
            unquote(found[key] or "") or query.get(key, "") for key in ("user", "password", "database")
        )
        port = int(found["port"] or 0)
        if f"{user}{password}{database}".isprintable() and port < 2**16:
            yield Address(found["host"], port or None, user, password, database)
