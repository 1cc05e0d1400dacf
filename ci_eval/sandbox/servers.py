"""How each server that ci-eval knows by name is installed and started. None of them waits for the disk."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace
from importlib import resources

from ci_eval.sandbox.base import SystemPackage
from ci_eval.sandbox.services import Service

MYSQL_SOCKET = "${CI_EVAL_SCRATCH}/mysql.sock"
_OWN_SERVERS = "/opt/ci-eval"
_LINKED_PROGRAMS = (
    "psql pg_dump pg_restore pg_isready createdb dropdb createuser mysql mysqladmin mysqldump mongo mongod"
)
# Debian 12's, which the usual images are built on. A project that names a later one may need it.
_PACKAGED_POSTGRESQL = 15
_INITDB = 'initdb -D "$SERVICE_DATA" -U postgres -E UTF8 --locale=C.UTF-8 --wal-segsize=1 --no-sync'


@dataclass(frozen=True)
class Contents:
    """What a project expects of a server."""

    version: str = ""
    extensions: tuple[str, ...] = ()
    accounts: tuple[tuple[str, str], ...] = ()  # each user, with the password
    databases: tuple[str, ...] = ()


# It has a password, which is in its data folder, since other users can reach the loopback of the `process` sandbox.
POSTGRESQL = Service(
    name="postgresql",
    package=SystemPackage("postgresql"),
    program="initdb",
    program_folders="$(ls -dr /usr/lib/postgresql/*/bin /usr/pgsql-*/bin 2>/dev/null)",
    port=5432,
    initialize=(
        "password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \\n'); echo $password | "
        f'{_INITDB} -A password --pwfile=/dev/stdin; echo $password > "$SERVICE_DATA/password"'
    ),
    start=(
        'exec postgres -D "$SERVICE_DATA" -h 127.0.0.1 -p "$SERVICE_PORT" -k "" -c timezone=UTC -c fsync=off '
        "-c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=64MB -c autovacuum=off "
        "-c shared_buffers=32MB -c dynamic_shared_memory_type=mmap -c jit=off"
    ),
    # A killed server would leave its System V segment behind. Marked as removed, it goes with the last process.
    ready=(
        'pg_isready -q -h 127.0.0.1 -p "$SERVICE_PORT" -U postgres -d postgres; '
        'ipcrm -m "$(sed -n "7s/.* //p" "$SERVICE_DATA/postmaster.pid")" || true'
    ),
)


def postgresql(contents: Contents) -> Service:
    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    statements = [f"CREATE ROLE {quoted(user)} SUPERUSER LOGIN" for user, _ in contents.accounts if user != "postgres"]
    statements += [f"CREATE DATABASE {quoted(name)}" for name in contents.databases if name != "postgres"]
    service = replace(
        POSTGRESQL,
        # Text then sorts as in the official image, whose locale a slim image lacks. Any password is taken.
        initialize=(
            f"{_INITDB} -A trust --locale-provider=icu --icu-locale=en-US 2>/dev/null || {_INITDB} -A trust\n"
            f"{_print(statements)} | "
            'postgres --single -F -c exit_on_error=on -D "$SERVICE_DATA" postgres >/dev/null'
        ),
    )
    major = int(contents.version.partition(".")[0] or 0)
    if major <= _PACKAGED_POSTGRESQL and not contents.extensions:
        return service
    versions = [f"postgresql {major}.*"] * (major > _PACKAGED_POSTGRESQL)
    return _from_conda_forge(service, [*versions, "postgresql"], contents.extensions)


def mariadb(contents: Contents) -> Service:
    def quoted(text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

    statements = [f"CREATE DATABASE IF NOT EXISTS `{name.replace('`', '``')}`" for name in contents.databases]
    accounts = {"root": "", **dict(contents.accounts)}
    for user, password in accounts.items():
        for account in (f"{quoted(user)}@'%'", f"{quoted(user)}@'localhost'"):
            statements += [
                f"CREATE USER IF NOT EXISTS {account}",
                f"ALTER USER {account} IDENTIFIED BY {quoted(password)}",
                f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION",
            ]
    # MySQL and MariaDB each refuse some of the other's options, unless those are called loose.
    options = (
        '--no-defaults --datadir="$SERVICE_DATA/files" --innodb-buffer-pool-size=32M --innodb-doublewrite=0 '
        "--innodb-flush-log-at-trx-commit=0 --loose-innodb-log-file-size=8M --loose-innodb-redo-log-capacity=8M "
        "--loose-innodb-use-native-aio=0 --skip-log-bin --character-set-server=utf8mb4 --performance-schema=0 "
        "--loose-debug-no-sync --loose-innodb-flush-method=nosync"
    )
    return Service(
        name="mariadb",
        package=SystemPackage("mariadb-server"),
        program="mysqld",
        program_folders="/usr/sbin /usr/libexec",
        port=3306,
        initialize=(
            f'{_print([f"{each};" for each in statements])} > "$SERVICE_DATA/accounts.sql"\n'
            # Debian's settings send its client to a socket in /run, whatever MYSQL_UNIX_PORT says.
            f'{_print(["[client]", "protocol=tcp"])} > "$HOME/.my.cnf"\n'
            f"if mysqld --version | grep -q MariaDB; then mysql_install_db {options} --skip-test-db "
            f"--auth-root-authentication-method=normal >/dev/null; else mysqld {options} --initialize-insecure; fi"
        ),
        start=(
            f'rm -f "{MYSQL_SOCKET}"*; exec mysqld {options} --bind-address=127.0.0.1 --port="$SERVICE_PORT" '
            f'--socket="{MYSQL_SOCKET}" --pid-file="$SERVICE_DATA/pid" --init-file="$SERVICE_DATA/accounts.sql" '
            "--loose-mysqlx=0 --secure-file-priv= --default-time-zone=+00:00"
        ),
        # MySQL asks a client for TLS or for a key at a user's first login, which a container's health check makes.
        ready="\n".join(
            f'mysql --no-defaults --socket="{MYSQL_SOCKET}" {shlex.join([f"--user={user}", f"--password={password}"])} '
            "-e 'SELECT 1'"
            for user, password in accounts.items()
        ),
    )


def mysql(contents: Contents) -> Service:
    versions = [f"mysql-server {contents.version}.*"] * bool(contents.version)
    service = replace(mariadb(contents), name="mysql")
    return _from_conda_forge(service, [*versions, "mysql-server 8.*", "mysql-server"], ("mysql-client",))


def redis(contents: Contents) -> Service:
    password = next((password for _, password in contents.accounts if password), "")
    return Service(
        name="redis",
        package=SystemPackage("redis-server"),
        program="redis-server",
        port=6379,
        # With a point to save at, it also saves when set-up shuts it down.
        start='exec redis-server --dir "$SERVICE_DATA" --bind 127.0.0.1 --port "$SERVICE_PORT" --save "86400 1"'
        + (f" --requirepass {shlex.quote(password)}" if password else ""),
        ready='redis-cli -p "$SERVICE_PORT" ping | grep -q -e PONG -e NOAUTH',
    )


def mongodb(contents: Contents) -> Service:
    # Nobody has to log in, but a client that does must be known to the database that it names.
    accounts = [(name, *account) for name in ("admin", *contents.databases) for account in contents.accounts]
    add_accounts = (
        "import os, pymongo\nclient = pymongo.MongoClient('127.0.0.1', int(os.environ['SERVICE_PORT']))\n"
        f"for name, user, password in {accounts!r}:\n"
        "  if password and not client[name].command('usersInfo', user)['users']:\n"
        "    client[name].command('createUser', user, pwd=password, roles=[{'role': 'root', 'db': 'admin'}])"
    )
    service = Service(
        name="mongodb",
        package=SystemPackage("mongodb"),
        program="mongod",
        port=27017,
        start=(
            'exec mongod --dbpath "$SERVICE_DATA" --bind_ip 127.0.0.1 --port "$SERVICE_PORT" --nounixsocket '
            "--wiredTigerCacheSizeGB 0.25 --setParameter diagnosticDataCollectionEnabled=false "
            '--wiredTigerEngineConfigString "log=(file_max=4MB,prealloc=false),checkpoint_sync=false"'
        ),
        populate=f"python3 -c {shlex.quote(add_accounts)}" if accounts else "",
    )
    versions = [f"mongodb {contents.version}.*"] * bool(contents.version)
    return _from_conda_forge(service, [*versions, "mongodb"], ("pymongo",) * bool(accounts))


def _print(lines: list[str]) -> str:
    return shlex.join(["printf", "%s\\n", *lines])


def _from_conda_forge(service: Service, choices: list[str], beside: tuple[str, ...]) -> Service:
    """For what Debian does not have. The first of the `choices` that exists is taken, with the packages `beside` it."""
    assert service.package
    folder = f"{_OWN_SERVERS}/{'+'.join((choices[0].replace(' ', '-').rstrip('.*'), *beside))}"
    source = resources.files("ci_eval.worker.toolchains.runtimes").joinpath("install.py").read_text()
    call = f"import os, pathlib, install; install.from_conda_forge({choices!r}, pathlib.Path({folder!r}), {beside!r})"
    install = (
        'export CI_EVAL_SCRATCH=$(mktemp -d) HOME=$(mktemp -d) && cd "$CI_EVAL_SCRATCH" && '
        f"printf %s {shlex.quote(source)} > install.py && "
        "{ python3 -c 'import ensurepip' || add_package python3-venv; } && "
        f"python3 -u -c {shlex.quote(f'{call}; os._exit(0)')} && "
        f"for each in {_LINKED_PROGRAMS}; do "
        f"[ ! -x {folder}/bin/$each ] || ln -sf {folder}/bin/$each /usr/local/bin; done && "
        'rm -rf "$CI_EVAL_SCRATCH" "$HOME"'
    )
    package = SystemPackage(choices[-1], f"test -x {folder}/bin/{service.program}", install)
    return replace(service, package=package, program_folders=f"{folder}/bin {service.program_folders}")
