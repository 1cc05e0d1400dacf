"""What jest and vitest share: a project of npm, yarn or pnpm, and its related tests."""

from __future__ import annotations

import re
import threading
import weakref
from typing import Any

from ci_eval.sandbox.base import Command, Recipe
from ci_eval.toolchains.base import FileEdit, IntactRun, Project
from ci_eval.toolchains.external.imports import ImportGraph, scripts_and_packages
from ci_eval.toolchains.external.toolchain import ExternalToolchain, Shortcuts

DEFAULT_IMAGE = "node:22-bookworm"
_JOB_ENV = {
    "CI": "true",  # no watching, and no snapshot is written
    "NO_COLOR": "1",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}
_INSTALLERS: dict[str, Command] = {
    "package-lock.json": ("npm", "ci", "--no-audit", "--no-fund"),
    "npm-shrinkwrap.json": ("npm", "ci", "--no-audit", "--no-fund"),
    "pnpm-lock.yaml": ("npx", "--yes", "pnpm@9", "install", "--frozen-lockfile"),
    "yarn.lock": ("npx", "--yes", "yarn@1", "install", "--frozen-lockfile"),
}


class NodeToolchain(ExternalToolchain):
    language = "typescript"
    runner: str
    env: dict[str, str] = {}

    def __init__(self) -> None:
        self._graphs: dict[int, ImportGraph] = {}
        self._guard = threading.Lock()

    def detect(self, project: Project) -> bool:
        scripts, packages = scripts_and_packages(project.contents.get("package.json", b""))
        # A project that has moved from one runner to the other often still lists both.
        if named := re.findall(r"\b(jest|vitest)\b", str(scripts.get("test"))):
            return self.runner in named
        return self.runner in packages

    def recipe(self, project: Project) -> Recipe:
        options = project.options
        locked = (command for name, command in _INSTALLERS.items() if name in project.contents)
        install = next(locked, ("npm", "install", "--no-audit", "--no-fund"))
        return Recipe(
            name=project.name,
            files=project.files,
            commands=(install,) if options.setup is None else options.setup,
            env=options.variables,
            image=options.image,
            default_image=DEFAULT_IMAGE,
            workers=("toolchains.external", "toolchains.node"),
        )

    def settings(self, project: Project) -> dict[str, Any]:
        return {
            "module": "node",
            "runner": self.runner,
            "command": self._command(project),
            "extra": project.options.runner_extra_args,
            "env": _JOB_ENV | self.env,
        }

    def shortcuts(self, project: Project, intact: IntactRun, edit: FileEdit, fail_fast: bool) -> Shortcuts:
        file_of = {test: test.partition(" > ")[0] for test in intact.passing}
        files = set(file_of.values())
        with self._guard:
            related = self._graph(project).related(files, edit.path, edit.after)
        shortcuts = dict(self.shortcuts_to_verify(project, None))
        if related is None or len(related) == len(files):
            return Shortcuts(shortcuts)
        unrelated = files.difference(related)
        return Shortcuts(shortcuts | {"files": related}, frozenset(t for t in file_of if file_of[t] in unrelated))

    def _command(self, project: Project) -> Command:
        options = project.options
        if options.runner_command is None and options.runner_args is None:
            scripts, _ = scripts_and_packages(project.contents.get("package.json", b""))
            script = str(scripts.get("test", self.runner))
            if script == self.runner and not {"pretest", "posttest"} & scripts.keys():
                return (f"node_modules/.bin/{self.runner}",)
        return (
            options.runner_command or "npm",
            *(("run", "test") if options.runner_args is None else options.runner_args),
        )

    def _graph(self, project: Project) -> ImportGraph:
        # By identity, as hashing a project reads all of its files.
        if id(project) not in self._graphs:
            self._graphs[id(project)] = ImportGraph(project.contents)
            weakref.finalize(project, self._graphs.pop, id(project))
        return self._graphs[id(project)]
