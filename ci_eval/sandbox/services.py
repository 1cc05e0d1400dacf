"""Servers that run inside a job, on its loopback. worker/services starts them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ci_eval.sandbox.base import Command, Recipe, SystemPackage

# Servers refuse to run as root, as a job of the `process` sandbox may. Another user must still reach its files.
_RUN = """
run="exec"
if [ "$(id -u)" = 0 ]; then
  chown 65534:65534 "$SERVICE_DATA"
  run="exec setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override"
fi
$run sh -ec "$1"
"""


@dataclass(frozen=True, kw_only=True)
class Service:
    """Its three scripts are for `sh`. They have $SERVICE_DATA, a folder, and the last two also have $SERVICE_PORT."""

    name: str
    package: str  # of the system, for an image that lacks `program`
    program: str
    program_folders: str = ""  # patterns for the shell, where packages put it outside the PATH
    port: int  # in a container; elsewhere a free one is taken
    initialize: str  # once, in set-up. Every start has a copy of the data that this leaves
    start: str  # stays in the foreground
    ready: str  # succeeds once the server answers

    def added_to(self, recipe: Recipe) -> Recipe:
        """It is initialized before the recipe's own commands."""
        is_installed = f"{self._extend_path}; command -v {self.program}"
        missing = f"there is no {self.program}; install {self.package}, or use --sandbox docker"
        prepare = f'({is_installed}) || {{ echo "{missing}"; exit 1; }}; export SERVICE_DATA="$HOME/{self._data}"; '
        return replace(
            recipe,
            system_packages=(*recipe.system_packages, SystemPackage(self.package, is_installed)),
            commands=(self._command(self.initialize, prepare + 'mkdir -p "$SERVICE_DATA"'), *recipe.commands),
            workers=tuple(dict.fromkeys((*recipe.workers, "services"))),
        )

    def for_worker(self) -> dict[str, Any]:
        """The arguments of its `RunningService`."""
        commands = {"start": self._command(self.start), "ready": self._command(self.ready)}
        return {"name": self.name, "data": self._data, "port": self.port, **commands}

    @property
    def _data(self) -> str:
        return f".ci-eval/services/{self.name}"

    @property
    def _extend_path(self) -> str:
        """The folders come first, as a package may link only some of its programs into the PATH."""
        return f'for each in {self.program_folders}; do [ ! -x "$each/{self.program}" ] || PATH=$each:$PATH; done'

    def _command(self, script: str, first: str = "") -> Command:
        return "sh", "-ec", f"{first}\n{self._extend_path}{_RUN}", self.name, script


# It has a password, which is in its data folder, since other users can reach the loopback of the `process` sandbox.
POSTGRESQL = Service(
    name="postgresql",
    package="postgresql",
    program="initdb",
    program_folders="/usr/lib/postgresql/*/bin /usr/pgsql-*/bin",
    port=5432,
    initialize=(
        "password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \\n'); echo $password | "
        'initdb -D "$SERVICE_DATA" -U postgres -A password --pwfile=/dev/stdin -E UTF8 --locale=C.UTF-8 '
        '--wal-segsize=1 --no-sync; echo $password > "$SERVICE_DATA/password"'
    ),
    start=(
        'exec postgres -D "$SERVICE_DATA" -h 127.0.0.1 -p "$SERVICE_PORT" -k "" -c timezone=UTC -c fsync=off '
        "-c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=64MB -c autovacuum=off "
        "-c shared_buffers=32MB -c dynamic_shared_memory_type=mmap -c jit=off"
    ),
    # A killed server would leave its System V segment behind. Marked as removed, it goes with the last process.
    ready=(
        'pg_isready -q -h 127.0.0.1 -p "$SERVICE_PORT" -U postgres; '
        'ipcrm -m "$(sed -n "7s/.* //p" "$SERVICE_DATA/postmaster.pid")" || true'
    ),
)
