"""A server that is not there, or that is not as the tests expect it."""

from __future__ import annotations

import re

from ci_eval.languages.layout import MANIFESTS
from ci_eval.toolchains.advice.rules import Advise, Rule, Sign, config_list
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import file_text
from ci_eval.toolchains.service_options import KINDS

# Words by which an error, or the client that raised it, gives away the kind of its server.
_CLIENTS = {
    "postgresql": r"postgres|psycopg|asyncpg|PGSQL|\bpgx?\b|\bpq:|Is the server running",
    "mysql": r"mysql|mariadb|Communications link failure",
    "redis": r"redis|valkey|lettuce|Error -?\d+ connecting to",
    "mongodb": r"mongo|ServerSelection",
}
_PORT = re.compile(
    r"\bport[ =]+(\d{2,5})\b|(?:localhost|\d\.\d+|::1\]?|ing to [\w-]+):(\d{2,5})\b|PGSQL\.(\d+)|', (\d{2,5})[,)]"
)
_REFUSED = (
    r"(?i)connection refused|ECONNREFUSED|Connect call failed|Connection to \S+ refused|Communications link failure"
    r"|Can't connect to (?:local )?(?:MySQL |MariaDB )?server|connection to server on socket|\.s\.PGSQL\.\d+"
    r"|connecting to \S+:\d+\. Cannot assign|buffering timed out after|Unable to connect to Redis|reach database server"
)
_UNRESOLVED = (
    r"(?:translate|resolve) host(?: name)? [\"']([\w.-]+)|(?:ENOTFOUND|EAI_AGAIN) ([\w.-]+)"
    r"|\blookup ([\w.-]+)(?: on |: )"
    r"|UnknownHostException: ([\w.-]+)|Error -\d connecting to ([\w.-]+)|Failed to resolve '([\w.-]+)'"
    r"|Unknown (?:MySQL )?server host '([\w.-]+)'|server on '([\w.-]+)' \(\[Errno -|\b([\w.-]+):\d+: \[Errno -\d"
)
_LEAVE_OUT = "name the tests that do without it in `runner_extra_args`"


def _kind_of(sign: Sign, port: int | None = None) -> str | None:
    by_port = (name for name, kind in KINDS.items() if kind.port == port)
    by_words = (name for name, words in _CLIENTS.items() if re.search(words, sign.nearby, re.IGNORECASE))
    return next(by_port, None) or next(by_words, None)


def _database_of(project: Project) -> str | None:
    """The first whose client it depends on."""
    paths = (path for path in project.contents if "requirements" in path or path in (*MANIFESTS, "Pipfile"))
    text = " ".join(file_text(project.contents, path) for path in paths)
    return next((name for name in ("postgresql", "mysql", "mongodb") if re.search(_CLIENTS[name], text)), None)


def _port_of(sign: Sign) -> int | None:
    """The one that is nearest to the middle of the text, where the error is."""
    found = min(_PORT.finditer(sign.nearby), key=lambda each: abs(each.start() - len(sign.nearby) // 2), default=None)
    return int(next(filter(None, found.groups()))) if found else None


def _services(sign: Sign, name: str, **keys: object) -> str:
    """Naming any service replaces those that were found, so the line has them all."""
    alike = {each for each in KINDS if name in KINDS and KINDS[each].port == KINDS[name].port}
    present = sign.project.options.servers
    name = next((each.name for each in present if each.name in alike), name)
    others = [f"{{name: {each.name}, …}}" if each.command else each.name for each in present if each.name != name]
    details = "".join(f", {key}: {value}" for key, value in keys.items() if value)
    return config_list("services", [*others, f"{{name: {name}{details}}}" if details else name])


def _refused(sign: Sign) -> str:
    port = _port_of(sign)
    if kind := _kind_of(sign, port):
        port = port or KINDS[kind].port
        line = _services(sign, kind, port=port != KINDS[kind].port and port)
        return f"nothing listens on port {port}, where the tests expect {kind}; give {line}"
    line = _services(sign, "server", command='"WHAT STARTS IT"', port=port or "ITS PORT")
    return f"nothing listens on {f'port {port}' if port else 'a port that the tests use'}; give {line}, or {_LEAVE_OUT}"


def _unresolved(sign: Sign) -> str:
    if "." in sign.name:
        return f"the tests call {sign.name}, and jobs have no network; {_LEAVE_OUT}"
    port = _port_of(sign)
    if kind := _kind_of(sign, port) or (None if port else _database_of(sign.project)):
        line = _services(sign, kind, hosts=f"[{sign.name}]", port=port != KINDS[kind].port and port)
    else:
        line = _services(sign, sign.name, command='"WHAT STARTS IT"', port=port or "ITS PORT", hosts=f"[{sign.name}]")
    return f"the tests call a host `{sign.name}`, which jobs do not have; give {line}"


def _downloads_mongod(sign: Sign) -> str:
    env = config_list("env", [*sign.project.options.env, "MONGOMS_SYSTEM_BINARY=/usr/local/bin/mongod"])
    return f"the tests download MongoDB, and jobs have no network; give {_services(sign, 'mongodb')} and {env}"


def _login(kind: str) -> Advise:
    return lambda sign: (
        f"{kind} does not let `{sign.name}` in; give {_services(sign, kind, user=sign.name, password='ITS PASSWORD')}"
    )


def _database(kind: str) -> Advise:
    return lambda sign: f"{kind} has no database `{sign.name}`; give {_services(sign, kind, database=sign.name)}"


def _extension(sign: Sign) -> str:
    package = {"vector": "pgvector"}.get(sign.name, sign.name)
    return (
        f"postgresql lacks the extension `{sign.name}`; give {_services(sign, 'postgresql', extensions=f'[{package}]')}"
    )


def _table(sign: Sign) -> str:
    usual = {
        "alembic.ini": "alembic upgrade head",
        "migrations/alembic.ini": "flask db upgrade",
        "manage.py": "python manage.py migrate",
        "prisma/schema.prisma": "npx prisma migrate deploy",
        "knexfile.js": "npx knex migrate:latest",
        ".sequelizerc": "npx sequelize-cli db:migrate",
    }
    command = next((each for path, each in usual.items() if path in sign.project.contents), "WHAT MAKES THE TABLES")
    return f"the database has no table `{sign.name}`; give {config_list('migrate_commands', [command])}"


_NO_DOCKER = Rule(
    r"Could not find a valid Docker environment|Cannot connect to the Docker daemon|DockerException|docker\.sock"
    r"|Could not find a working container runtime|rootless Docker not found|attempts to find a Docker environment",
    "it starts containers, and jobs have no Docker; give the servers, as in `services: [postgresql]`, and point the "
    f"tests at them with `env`, or {_LEAVE_OUT}",
)
RULES = (
    _NO_DOCKER,
    Rule(r"Download failed for url \S*fastdl\.mongodb", _downloads_mongod),  # the package mongodb-memory-server
    Rule(_UNRESOLVED, _unresolved),
    Rule(_REFUSED, _refused),
    Rule(r'password authentication failed for user "([\w.-]+)"|role "([\w.-]+)" does not exist', _login("postgresql")),
    Rule(r"Access denied for user '([\w.-]+)'", _login("mysql")),
    Rule(r'database "([\w.-]+)" does not exist', _database("postgresql")),
    Rule(r"Unknown database '([\w.-]+)'", _database("mysql")),
    Rule(r'extension "([\w-]+)" is not available|extension control file "\S*/([\w-]+)\.control"', _extension),
    Rule(r"""relation "([\w.]+)" does not exist|no such table: ([\w.]+)|Table '([\w.]+)' doesn't exist""", _table),
    Rule(
        r"(?i)name resolution|getaddrinfo|network is unreachable|Name or service not known",
        "the tests call a host that jobs cannot reach; if it is a server of the project's, give its name, as in "
        f"`services: [{{name: postgresql, hosts: [db]}}]`, or else {_LEAVE_OUT}",
    ),
)
IN_SET_UP = (
    _NO_DOCKER,
    Rule(_REFUSED, "no server runs while it is installed; move that step to `migrate_commands`, and give `services`"),
)
