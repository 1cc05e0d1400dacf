"""What the runners of Node.js share: a project of npm, yarn or pnpm, and its related tests."""

from __future__ import annotations

import posixpath
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from ci_eval.sandbox.base import Command, Recipe
from ci_eval.sandbox.dependency_files import with_lower_layer
from ci_eval.toolchains.advice import set_up_diagnosis
from ci_eval.toolchains.base import FileEdit, IntactRun, Project
from ci_eval.toolchains.declared import table, texts
from ci_eval.toolchains.external import installers
from ci_eval.toolchains.external.builder import Builder, file_of
from ci_eval.toolchains.external.checks import checks_of, kind_of
from ci_eval.toolchains.external.function_coverage import FunctionCoverage, measure_coverage
from ci_eval.toolchains.external.imports import ImportGraph
from ci_eval.toolchains.external.layers import again_with_code, early_commands
from ci_eval.toolchains.external.scripts import Package, in_folder, test_command, tested_packages
from ci_eval.toolchains.external.toolchain import WORKERS, ExternalToolchain, Shortcuts
from ci_eval.toolchains.external.workspace import Workspace
from ci_eval.toolchains.runtimes import with_runtime
from ci_eval.toolchains.version_files import enclosing_folders, hints, pins
from ci_eval.toolchains.versions import Declaration, Force, Runtime, choose_version, dotted

NODE = Runtime(
    name="node",
    title="Node.js",
    package="nodejs",
    probe=("node", "--version"),
    usual=(22,),
    oldest=(16,),
    long_lived=range(0, 100, 2),
)
# With fewer files of tests, the run that records their coverage costs more than it saves.
_FILES_WORTH_CHOOSING = 4
_JOB_ENV = {
    "CI": "true",  # no watching, and no snapshot is written
    "NO_COLOR": "1",
    "SHELL": "/bin/sh",  # with none, some tools take a whole command line for a program's name
    "npm_config_offline": "true",
    "pnpm_config_verify_deps_before_run": "false",
    "YARN_NODE_LINKER": "node-modules",
    "npm_config_update_notifier": "false",
}


class NodeToolchain(ExternalToolchain):
    language = "typescript"
    env: dict[str, str] = {}

    def __init__(self) -> None:
        self._graphs: dict[int, ImportGraph] = {}
        self._guard = threading.Lock()

    def detect(self, project: Project) -> bool:
        runners = [each for package in tested_packages(project.contents) for each in package.runners()]
        return self.runner in (runners or Package(project.contents).runners())[:1]

    def recipe(self, project: Project) -> Recipe:
        options = project.options
        install = installers.install_commands(project.contents) if options.setup is None else options.setup
        count, read = early_commands(project, install) if project.is_moving else (0, set())
        if count:
            install = (*install[:count], again_with_code(install[count - 1]), *install[count:])
        choice = choose_version(NODE, [*_declared(project), *pins(project, NODE), *hints(project, NODE)])
        recipe = Recipe(
            name=project.name,
            files=project.files,
            commands=(*install, *installers.add_commands(options.packages)),
            env=installers.ENV | options.variables,
            image=options.image,
            diagnose=set_up_diagnosis(project),
            default_image=f"node:{dotted(choice.line)}-bookworm",
            workers=(*WORKERS, "toolchains.node"),
        )
        recipe = with_runtime(recipe, choice)
        return with_lower_layer(recipe, install[count - 1], read) if count else recipe

    def settings(self, project: Project) -> dict[str, Any]:
        workspace = Workspace(project.contents)

        def step(package: Package, name: str, script: str) -> dict[str, Any]:
            title = f"`{name}` in {package.folder}" if package.folder else f"`{name}`"
            return {"name": title, "script": script, "unrelated": workspace.unrelated_to(package)}

        # A `build_command` is the user's own choice of checks.
        checks = [] if project.options.build else checks_of(workspace, self.runner)
        return {
            "builds": [step(each, name, installers.run_script(each, name)) for each, name in workspace.builds()],
            "checks": [step(each, name, in_folder(each, name)) | {"kind": kind_of(name)} for each, name in checks],
            "module": "node",
            "runner": self.runner,
            "command": self._command(project),
            "extra": project.options.runner_extra_args,
            "env": _JOB_ENV | self.env,
        }

    def shortcuts_to_verify(self, project: Project, learned: Any) -> Mapping[str, Any]:
        return {"learned": learned}

    def shortcuts_when_intact(self, learned: Any) -> Mapping[str, Any]:
        return {"learned": learned}

    def transforms_files_apart(self, project: Project) -> bool:
        """Whether a file of tests compiles the same, whatever the files that it imports hold."""
        return True

    def with_coverage(self, project: Project, intact: IntactRun, builder: Builder) -> IntactRun:
        if not intact.has_shortcuts or project.options.services or not self.transforms_files_apart(project):
            return intact
        files = set(map(file_of, intact.passing))
        with self._guard:
            followed = self._graph(project).followed(files)
        sources = {path: project.contents[path] for path in self.sources(project)}
        if len(followed) < _FILES_WORTH_CHOOSING or not (found := measure_coverage(builder, intact, sources, followed)):
            return intact
        seen = sources.items() if len(found.steady) == len(files) else ()
        unreached = {path: found.unreached_lines(path, source) for path, source in seen}
        return intact.model_copy(update={"unreached": unreached, "data": intact.data | {"coverage": asdict(found)}})

    def shortcuts(self, project: Project, intact: IntactRun, edit: FileEdit) -> Shortcuts:
        files = set(map(file_of, intact.passing))
        with self._guard:
            related = self._graph(project).related(files, edit.path, edit.after)
        shortcuts = dict(self.shortcuts_to_verify(project, intact.data["learned"]))
        coverage = intact.data.get("coverage")
        if related and coverage and (selection := FunctionCoverage(**coverage).select(edit, related)):
            related, shortcuts["loads_only"] = selection.files, selection.loads_only
        if related is None or len(related) == len(files):
            return Shortcuts(shortcuts)
        unrelated = files.difference(related)
        unaffected = frozenset(test for test in intact.passing if file_of(test) in unrelated)
        return Shortcuts(shortcuts | {"files": related}, unaffected)

    def _command(self, project: Project) -> Command:
        options = project.options
        if options.runner_command is None and options.runner_args is None:
            return ("sh", "-c", test_command(project.contents, self.runner, options.runner_extra_args))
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


def _declared(project: Project) -> Iterator[Declaration]:
    for folder in enclosing_folders(project):
        manifest, path = Package(project.contents, folder).manifest, posixpath.join(folder, "package.json")
        runtime = table(manifest, "devEngines", "runtime")
        limits = [table(manifest, "engines").get("node"), runtime.get("name") == "node" and runtime.get("version")]
        yield from (Declaration(each, path, Force.LIMIT) for each in texts(limits))
        yield from (Declaration(each, path, Force.PIN) for each in texts([table(manifest, "volta").get("node")]))
