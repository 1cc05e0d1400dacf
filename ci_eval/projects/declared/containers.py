"""A container that a workflow or a Compose file starts, and the service that stands in for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ci_eval.toolchains.addresses import LOCAL_HOSTS, addresses_of
from ci_eval.toolchains.service_options import HOST_NAME, KINDS, ServiceOptions

_IMAGES = {
    "postgresql": r"postgres(ql)?(-\d+.*)?|postgis|pgvector|pgautoupgrade|timescaledb(-ha)?",
    "mysql": r"mysql(-server)?|percona(-server)?",
    "mariadb": r"mariadb",
    "redis": r"redis(-stack(-server)?)?|valkey|keydb|dragonfly",
    "mongodb": r"mongo(db)?(-community-server)?",
}
_WORDS = {"postgresql": "postgres|^pg", "mysql": "mysql", "mariadb": "mariadb", "redis": "redis", "mongodb": "mongo"}
_USER, _PASSWORD, _DATABASE = "USER|USERNAME", "PASSWORD|PASS|PWD", "DB|DATABASE|NAME|DB_?NAME"


@dataclass(frozen=True, kw_only=True)
class Container:
    name: str
    image: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    ports: Sequence[str] = ()  # as in "5433:5432"
    aliases: Sequence[str] = ()
    command: str = ""
    init_scripts: Sequence[str] = ()  # paths of the project

    @property
    def kind(self) -> str | None:
        name = self.image.partition("@")[0].rpartition("/")[2].partition(":")[0]
        return next((kind for kind, pattern in _IMAGES.items() if re.fullmatch(pattern, name)), None)

    def service(self, is_used: Callable[[int], bool]) -> ServiceOptions | None:
        """It gets the port that it is published on, if that `is_used`."""
        if not (kind := self.kind):
            return None
        inner = int(self._setting("PGPORT|MYSQL_TCP_PORT", r"\d{1,5}") or KINDS[kind].port)
        published = (re.search(rf"(\d{{1,5}}):{inner}(/tcp)?$", each) for each in self.ports)
        port = next((int(each[1]) for each in published if each and is_used(int(each[1]))), inner)
        version = re.search(r":(?:pg)?(\d+)(\.\d+)?", self.image.rpartition("/")[2])
        keys: dict[str, Any] = {
            "port": port,
            "hosts": [each for each in dict.fromkeys((self.name, *self.aliases)) if re.match(HOST_NAME, each)],
            "user": self._setting(f"(POSTGRES(QL)?|MYSQL|MARIADB|MONGO_INITDB_ROOT|MONGODB)_({_USER})"),
            "password": self._setting("(POSTGRES(QL)?|MYSQL|MARIADB|REDIS|MONGO_INITDB_ROOT|MONGODB)_PASSWORD"),
            "database": self._setting("(POSTGRES(QL)?|MYSQL|MARIADB|MONGO_INITDB|MONGODB)_(DB|DATABASE)"),
        }
        if kind == "postgresql":
            keys["database"] = keys["database"] or keys["user"] or "postgres"
            keys["extensions"] = [each for each in ("pgvector", "postgis") if each in self.image]
            keys["version"] = version[1] if version and "timescale" not in self.image else None
        elif kind == "redis":
            given = re.search(r"--requirepass[ =]+['\"]?([^\s'\"]+)", self.command)
            keys["password"] = given[1] if given else keys["password"] if "bitnami" in self.image else None
        elif kind != "mariadb":
            keys["version"] = version[1] + (version[2] or "") if version else None
        if kind in ("mysql", "mariadb"):
            root = self._setting("(MYSQL|MARIADB)_ROOT_PASSWORD")
            keys |= {"root_password": root} if keys["user"] not in (None, "root") else {"password": root}
        # A tag may be a date, and a login one that no server here can have.
        choices = (keys, keys | {"version": None}, {"port": port})
        return next(filter(None, (_valid(name=kind, **each) for each in choices)), None)

    def _setting(self, names: str, form: str = ".+") -> str | None:
        values = (value for name, value in self.env.items() if re.fullmatch(names, name))
        return next((value for value in values if re.fullmatch(form, value)), None)


def kind_named_in(text: str) -> str | None:
    return next(kinds_named_in(text), None)


def kinds_named_in(text: str) -> Iterator[str]:
    return (kind for kind, word in _WORDS.items() if re.search(word, text, re.IGNORECASE))


def services_in(variables: Mapping[str, str]) -> Iterator[ServiceOptions]:
    """Those that variables point at: by a URL, or by a host, a port and so on that share a prefix."""
    for name, value in variables.items():
        if not (found := re.fullmatch(r"(.*?)(HOST(NAME)?|SERVER|PORT)", name)) or not value:
            continue

        def sibling(names: str, prefix: str = found[1]) -> str | None:
            return next((each for key, each in variables.items() if re.fullmatch(f"{prefix}({names})", key)), None)

        port, host = sibling("PORT") or "", sibling("HOST|HOSTNAME|SERVER") or ""
        by_port = next((kind for kind in KINDS if port == str(KINDS[kind].port)), None)
        if kind := kind_named_in(found[1]) or by_port:
            keys = {"user": sibling(_USER), "password": sibling(_PASSWORD), "database": sibling(_DATABASE)}
            hosts = [host] if host not in LOCAL_HOSTS and re.match(HOST_NAME, host) else []
            keys = {"password": keys["password"]} if kind == "redis" else keys
            number = int(port) if re.fullmatch(r"[0-9]{1,5}", port) else KINDS[kind].port
            yield from filter(None, [_valid(name=kind, port=number, hosts=hosts, **keys)])
    for kind in KINDS:
        for address in addresses_of(kind, variables):
            yield ServiceOptions(name=kind, port=address.port or KINDS[kind].port, sets_url=False)


def _valid(**keys: Any) -> ServiceOptions | None:
    with suppress(ValidationError):
        return ServiceOptions(**keys, sets_url=False)
    return None
