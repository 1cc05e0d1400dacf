"""The commands that give a project's database its tables and its first rows."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ci_eval.languages import is_test_file
from ci_eval.projects.declared.containers import Container
from ci_eval.projects.declared.env_files import Files
from ci_eval.projects.declared.scripts import LAUNCHER
from ci_eval.projects.declared.workflows import TestJob
from ci_eval.sandbox.base import OWN_FOLDER
from ci_eval.toolchains.external.scripts import Package
from ci_eval.toolchains.service_options import KINDS, SQL_KINDS, ServiceOptions

_FILLS = re.compile(
    r"migrat|\bseed|alembic|\bdb[: -](push|create|init|setup|upgrade|reset|deploy)|(init|setup|create)[-_:]?db"
    r"|loaddata|\bgoose\b|dbmate|\b(psql|createdb|createuser|mysql) ",
    re.IGNORECASE,
)
_MAKES_ENV_FILE = re.compile(r"(cp|mv|touch|ln -s) (\S+ )?\S*\.env\S*")
_NOT_HERE = re.compile(r"\b(docker|install|apt|apt-get|curl|wget|makemigrations|echo|systemctl|service|until|while)\b")
_SCRIPTS = ("db:migrate", "migrate", "migrate:up", "migrate:latest", "migration:run", "db:push")
_MARKED_UP = re.compile(rb"(?m)^-- ?(\+goose Up|migrate:up|\+migrate Up)")
_WITHOUT_DOWN = "sed -E '/^-- ?([+]goose Down|migrate:down|[+]migrate Down)/,$d'"
_CLIENT = re.compile(r"\b(psql|mysql|mariadb|createdb|createuser)\b")
# For bash. The users and databases that the project names are made beforehand, so a script that makes them goes on.
_SKIP_EXISTING = """skip_existing() {
  local said errors status=0
  { said=$(command "$@" 2>&1 >&3) || status=$?; } 3>&1
  echo "$said" >&2
  errors=$(grep -E 'ERROR|error:' <<<"$said") || return $status
  grep -qvE '(database|role) ".*" already exists|ERROR (1007|1396)' <<<"$errors" || return 0
  [[ $status = 0 && $1 = psql && ! $* =~ ON_ERROR_STOP=(1|on) ]]
}
psql() { skip_existing psql "$@" -v ON_ERROR_STOP=0; }
mysql() { skip_existing mysql "$@" --force; }
mariadb() { mysql "$@"; }
createdb() { skip_existing createdb "$@"; }
createuser() { skip_existing createuser "$@"; }
export -f skip_existing psql mysql mariadb createdb createuser"""


@dataclass(frozen=True)
class Migration:
    title: str  # for people
    script: str

    def or_else(self, other: Migration | None) -> str:
        """Nobody asked for it, so a failure is told and set-up goes on."""
        told = shlex.quote(f"`{self.title}`, which was found in its files, failed; `migrate_commands` replaces it.")
        tell = f'mkdir -p "$top/{OWN_FOLDER}"; echo {told} >> "$top/{OWN_FOLDER}/notes.txt"'
        tries = " || ".join(f"bash -ec {shlex.quote(each.script)}" for each in (self, other) if each)
        return f"# {' '.join(self.title.split())}\n{tries} || {{ {tell}; }}"


def of_workflow(job: TestJob, workdir: str, *, has_servers: bool) -> Iterator[Migration]:
    """What the job does to its database, and to its files of variables, before it runs the tests."""
    for step in job.before:
        is_all = has_servers and _FILLS.search(step.name) and not _NOT_HERE.search(step.script)
        chosen = [
            each
            for each in step.commands
            if _MAKES_ENV_FILE.fullmatch(each) or (has_servers and _FILLS.search(each) and not _NOT_HERE.search(each))
        ]
        if not (is_all and step.script) and not chosen:
            continue
        kept = (each for each in step.commands if each in chosen or each.startswith(("cd ", "export ")))
        script = re.sub(rf"{LAUNCHER}|\bsudo (-u \S+ )?", "", step.script if is_all else "\n".join(kept)).strip()
        folder = posixpath.relpath(f"/{step.folder}", f"/{workdir}")
        # Those that the tests have too are set already, and follow their server to another port.
        own = {name: value for name, value in step.env.items() if name.isidentifier() and name not in job.variables}
        lines = [f"cd {shlex.quote(folder)}", *(f"export {name}={shlex.quote(own[name])}" for name in own)]
        lines += [_SKIP_EXISTING, script] if _CLIENT.search(script) else [script]
        shown = (each for each in script.splitlines() if not each.startswith(("cd ", "export ")))
        yield Migration(f"{'; '.join(shown):.100}", "\n".join(lines))


def fills_database(migration: Migration) -> bool:
    return not _MAKES_ENV_FILE.fullmatch(migration.title)


def of_container(container: Container, service: ServiceOptions, workdir: str) -> Iterator[Migration]:
    """What the server's image would run at its first start."""
    kinds = (".sh", ".sql", ".sql.gz") if service.name in SQL_KINDS else (".sh", ".js")
    for path in (each for each in container.init_scripts if each.endswith(kinds)):
        quoted = shlex.quote(posixpath.relpath(f"/{path}", f"/{workdir}"))
        env = {"POSTGRES_USER": "postgres", "POSTGRES_DB": service.database or "postgres", **container.env}
        exports = shlex.join(["env", *(f"{name}={value}" for name, value in env.items())])
        if path.endswith(".sh"):
            yield Migration(path, f"{_SKIP_EXISTING}\n{exports} bash {quoted}")
        elif path.endswith(".js"):
            address = shlex.quote(f"127.0.0.1:{service.port}/{service.database or 'test'}")
            yield Migration(path, f'{exports} "$(command -v mongosh || echo mongo)" {address} {quoted}')
        else:
            yield Migration(path, f"{_SKIP_EXISTING}\nset -o pipefail; gzip -cdf < {quoted} | {_client(service)}")


def by_convention(files: Files, services: Sequence[ServiceOptions]) -> Migration | None:
    """`files` are those of the folder that the tests run in."""
    database = next((each for each in services if each.name in SQL_KINDS and not each.command), None)
    tests = (data for path, data in files.items() if is_test_file(path) or path.endswith("conftest.py"))
    if not database or any(re.search(rb"(?i)migrate|alembic|create_all|goose\.Up", each) for each in tests):
        return None
    scripts = Package(files).scripts
    tools = {
        "alembic upgrade head": "alembic.ini" in files,
        "flask db upgrade": "migrations/alembic.ini" in files,
        "prisma migrate deploy": any(path.startswith("prisma/migrations/") for path in files),
        "prisma db push": "prisma/schema.prisma" in files,
        **{f"npm run {name}": name in scripts for name in _SCRIPTS},
        "knex migrate:latest": any(path.startswith("knexfile.") for path in files),
        "sequelize db:migrate": ".sequelizerc" in files,
    }
    if command := next((command for command, applies in tools.items() if applies), None):
        return Migration(command, command)
    folders = defaultdict(list)
    for path, data in files.items():
        if path.endswith(".up.sql") or (path.endswith(".sql") and _MARKED_UP.search(data)):
            folders[posixpath.dirname(path)].append(path)
    if not folders:
        return None
    folder = max(folders, key=lambda each: (database.name[:5] in each, len(folders[each])))
    paths = sorted(folders[folder], key=lambda path: [int(each) for each in re.findall(r"\d{1,20}", path)])
    script = f'for each in {shlex.join(paths)}; do {_WITHOUT_DOWN} "./$each" | {_client(database)}; done'
    return Migration(f"{folder or '.'}/*.sql", script)


def _client(service: ServiceOptions) -> str:
    """Its variables tell it the port."""
    if service.name == "postgresql":
        return "psql -Xq -v ON_ERROR_STOP=1"
    password = [f"--password={service.password}"] if service.password else []
    database = service.database or KINDS[service.name].database
    return shlex.join(["mysql", f"--user={service.user or 'root'}", *password, f"--database={database}"])
