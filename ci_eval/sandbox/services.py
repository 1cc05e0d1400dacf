"""Servers that run inside a job, on its loopback. worker/services starts them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any

from ci_eval.config.tree import File
from ci_eval.sandbox.base import OWN_FOLDER, Command, Recipe, SystemPackage, titled, wrapped
from ci_eval.worker.services.running import NOBODY, VARIABLE

_SCRIPT = f"{OWN_FOLDER}/services.py"
# A job of the `process` sandbox may be root's. The user that its servers run as must still reach its files.
_RUN = f"""
run="exec"
if [ "$(id -u)" = 0 ]; then
  chown {NOBODY}:{NOBODY} "$SERVICE_DATA"
  run="exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
  run="$run --inh-caps=+dac_override --ambient-caps=+dac_override"
fi
$run sh -ec "$1"
"""


@dataclass(frozen=True, kw_only=True)
class Service:
    """Its scripts are for `sh`. They have $SERVICE_DATA, a folder, and all but the first also have $SERVICE_PORT."""

    name: str
    package: SystemPackage | None = None  # for an image that lacks `program`
    program: str = ""  # empty for a command of the project's, which may run the project's code
    program_folders: str = ""  # patterns for the shell, where packages put it outside the PATH
    port: int = 0
    can_move: bool = True  # to another port, where jobs share a loopback
    hosts: tuple[str, ...] = ()  # its names besides `localhost`
    initialize: str = ""  # once, in set-up. Every start has a copy of the data that set-up leaves
    start: str  # stays in the foreground
    ready: str = ""  # succeeds once the server answers; an open port is waited for first
    populate: str = ""  # whenever set-up has started it

    def added_to(self, recipe: Recipe) -> Recipe:
        """It is initialized before the recipe's own commands."""
        prepare = f'export SERVICE_DATA="$HOME/{self._data}"; mkdir -p "$SERVICE_DATA"'
        packages = recipe.system_packages
        if self.package:
            is_installed = f"{self._extend_path}; command -v {self.program}"
            missing = f"there is no {self.program}; install {self.package.name}, or use --sandbox docker"
            prepare = f'({is_installed}) || {{ echo "{missing}"; exit 1; }}; {prepare}'
            packages = (
                *packages,
                self.package if self.package.install else SystemPackage(self.package.name, is_installed),
            )
        return replace(
            recipe,
            system_packages=tuple(dict.fromkeys(packages)),
            commands=(titled(f"initializing {self.name}", *self._command(self.initialize, prepare)), *recipe.commands),
            hosts=tuple(dict.fromkeys((*recipe.hosts, *self.hosts))),
            workers=tuple(dict.fromkeys((*recipe.workers, "services"))),
        )

    def for_worker(self) -> dict[str, Any]:
        """The arguments of its `RunningService`."""
        scripts = {"command": self.start, "ready": self.ready, "populate": self.populate}
        return {
            "name": self.name,
            "kept": self._data,
            "usual_port": self.port,
            "hosts": self.hosts,
            "can_move": self.can_move,
            "runs_project": not self.program,
            **{key: self._command(script) if script else () for key, script in scripts.items()},
        }

    @property
    def _data(self) -> str:
        return f".ci-eval/services/{self.name}"

    @property
    def _extend_path(self) -> str:
        """The first folder that has it comes first, as a package may link only some of its programs into the PATH."""
        has_it = f'[ ! -x "$each/{self.program}" ] || {{ PATH=$each:$PATH; break; }}'
        return f"for each in {self.program_folders}; do {has_it}; done"

    def _command(self, script: str, first: str = "") -> Command:
        if not self.program:
            return "sh", "-ec", f"{first}\n{script}", self.name
        return "sh", "-ec", f"{first}\n{self._extend_path}{_RUN}", self.name, script


def with_services(recipe: Recipe, services: Sequence[Service]) -> Recipe:
    """Its workers find them with `Services()`, and its commands have them through `beside_services`."""
    for service in reversed(services):
        recipe = service.added_to(recipe)
    script = File(_SCRIPT, resources.files("ci_eval.worker.services").joinpath("running.py").read_bytes())
    # JSON's own escape keeps a job, or a Dockerfile, from filling in the variables of the scripts.
    plan = json.dumps([each.for_worker() for each in services]).replace("$", "\\u0024")
    files = (*(file for file in recipe.files if file.path != _SCRIPT), script)
    return replace(recipe, files=files, env={**recipe.env, VARIABLE: plan})


def beside_services(command: Command, *, keep: bool) -> Command:
    """For the root of a recipe `with_services`. With `keep`, as in set-up, what it does to their data lasts."""
    return wrapped(command, "python3", "-I", _SCRIPT, "keep" if keep else "serve")
