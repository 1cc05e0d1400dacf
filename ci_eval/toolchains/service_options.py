"""The servers and system packages that a repository's tests or an app need, as a config names them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from ci_eval.config.section import OneOf, Options, suggest


@dataclass(frozen=True)
class ServerKind:
    port: int
    schemes: str  # a pattern for those of its URLs, without the `+driver` that some libraries add
    url_variables: tuple[str, ...]
    user: str = ""
    password: str = ""
    database: str = ""


KINDS = {
    "postgresql": ServerKind(5432, "postgres(?:ql)?|postgis|psql", ("DATABASE_URL",), "postgres", "postgres", "test"),
    "mysql": ServerKind(3306, "mysql2?|mariadb", ("DATABASE_URL",), "root", "", "test"),
    "mariadb": ServerKind(3306, "mysql2?|mariadb", ("DATABASE_URL",), "root", "", "test"),
    "redis": ServerKind(6379, "redis|valkey", ("REDIS_URL",)),
    "mongodb": ServerKind(27017, "mongodb", ("MONGODB_URL", "MONGODB_URI"), database="test"),
}  # fmt: skip
SQL_KINDS = ("postgresql", "mysql", "mariadb")
_OTHER_NAMES = {"postgres": "postgresql", "mongo": "mongodb"}
_OF_KNOWN_SERVERS = ("version", "extensions", "user", "password", "root_password", "database")

HOST_NAME = r"^[A-Za-z0-9][\w.-]{0,62}$"
_Name = Annotated[str, StringConstraints(pattern=HOST_NAME)]
_Line = Annotated[str, StringConstraints(pattern=r"^[^\x00\r\n]*$")]
Script = Annotated[str, StringConstraints(pattern=r"^[^\x00]+$")]


def _system_package(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+:=~-]*\??", text, re.ASCII):
        raise ValueError(f"{text!r:.80} is not the name of a package; give one name to an entry, such as libpq-dev")
    return text


SystemPackageName = Annotated[str, AfterValidator(_system_package)]


class ServiceOptions(Options):
    """A server on the job's loopback. Every answer finds it as set-up left it."""

    name: _Name
    """`postgresql`, `mysql`, `mariadb`, `redis` or `mongodb`; or any name, with `command`."""
    command: Script | None = None
    """For `sh`, in `workdir`. It stays in the foreground, and keeps its data in the folder $SERVICE_DATA."""
    ready: Script | None = None
    """For `sh`; it succeeds once the server answers. By default, that `port` is open."""
    port: int | None = Field(None, ge=1, le=65535)
    """By default the one that the project names, or else the server's usual one."""
    hosts: tuple[_Name, ...] = ()
    """Names by which the project calls it, such as `db`. They lead to the loopback."""
    version: Annotated[str, StringConstraints(pattern=r"^\d{1,3}(\.\d{1,3})?$")] | None = None
    """The nearest that can be had is taken."""
    extensions: tuple[Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]*$")], ...] = ()
    """Packages of conda-forge that extend PostgreSQL, such as `pgvector` and `postgis`."""
    user: _Line | None = None
    """By default the one that the project names, or else `postgres` or `root`. Every user may do everything."""
    password: _Line | None = None
    """PostgreSQL takes any password, and MongoDB needs none."""
    root_password: _Line | None = None
    """Of MySQL's or MariaDB's `root`, if `user` is another."""
    database: _Line | None = None
    """By default the one that the project names, or else `test`."""
    sets_url: bool = True
    """Whether to set DATABASE_URL, REDIS_URL or MONGODB_URL, where no other key does."""

    @model_validator(mode="after")
    def _can_be_started(self) -> Self:
        if self.command is None and self.name not in KINDS:
            raise ValueError(
                f"`{self.name}` is unknown; {suggest(self.name, KINDS)} Any other server needs a `command`"
            )
        if self.command is None and self.ready:
            raise ValueError("`ready` goes with `command`; give that too, or remove it")
        if self.command and not (self.port or self.ready):
            raise ValueError("nothing tells when the server is ready; give its `port`, or a `ready` command")
        if self.command and (unused := [key for key in _OF_KNOWN_SERVERS if getattr(self, key)]):
            raise ValueError(f"`{unused[0]}` is not for a server with a `command`; set it up in `migrate_commands`")
        if self.extensions and self.name != "postgresql":
            raise ValueError("only `postgresql` has `extensions`; remove them")
        return self


def _by_usual_name(value: Any) -> Any:
    value = {"name": value} if isinstance(value, str) else value
    if isinstance(value, dict) and str(value.get("name")) in _OTHER_NAMES and not value.get("command"):
        return value | {"name": _OTHER_NAMES[value["name"]]}
    return value


_Known = Annotated[str, OneOf(lambda: [*KINDS, *_OTHER_NAMES])]
ServiceEntry = Annotated[
    ServiceOptions, BeforeValidator(_by_usual_name, json_schema_input_type=_Known | ServiceOptions)
]
