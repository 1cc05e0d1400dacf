"""How a Python project is installed, so that its tests import the project's own files wherever a job puts them."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence, Set
from importlib import resources
from itertools import starmap

from ci_eval.config.tree import File
from ci_eval.languages.layout import is_under, source_folders
from ci_eval.sandbox.base import OWN_FOLDER, Command, Recipe, titled
from ci_eval.sandbox.dependency_files import leading_installs, with_lower_layer
from ci_eval.toolchains.advice import set_up_diagnosis
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.pytest.dependencies import find_dependencies
from ci_eval.toolchains.pytest.django import PLUGIN, find_settings, runner_variables
from ci_eval.toolchains.pytest.layers import early_requirements, installer_settings
from ci_eval.toolchains.pytest.manifest import Manifest
from ci_eval.toolchains.pytest.tox import read_tox
from ci_eval.toolchains.runtimes import with_runtime
from ci_eval.toolchains.version_files import hints, pins
from ci_eval.toolchains.versions import Runtime, VersionChoice, choose_version, dotted

PYTHON = Runtime(
    name="python", title="Python", package="python", probe=("python3", "--version"), usual=(3, 12), oldest=(3, 10)
)
_PYTHON = f"{OWN_FOLDER}/venv/bin/python"
_SCRIPT = f"{OWN_FOLDER}/install.py"


def python_of(options: ProjectOptions) -> str:
    """The interpreter that has the project and pytest."""
    if options.runner_command is None or options.setup is None:
        return _PYTHON
    return _interpreter(options.runner_command)


def python_recipe(project: Project, packages: Sequence[str] = ()) -> Recipe:
    """`packages` are further requirements, for tools that run beside the tests."""
    options, manifest = project.options, Manifest(project.contents)
    python, packages = python_of(options), (*packages, *options.packages)
    commands: list[Command] = []
    own = {_SCRIPT: _worker_file("install.py")}
    variables = {}
    settings = installer_settings(project) if project.is_moving and not options.runner_command else None
    lower: tuple[Command, Set[str]] | None = None
    if python == _PYTHON:
        # An image that the user chose may hold the dependencies already.
        inherit = ["--system-site-packages"] if options.image or options.setup is not None else []
        base = _interpreter(options.runner_command or "python3")
        commands.append(titled("making a virtual environment", base, "-m", "venv", *inherit, f"{OWN_FOLDER}/venv"))
    if options.setup is None:
        needs, django = find_dependencies(project.contents), find_settings(project.contents)
        variables = read_tox(manifest).variables
        if django:
            variables["DJANGO_SETTINGS_MODULE"] = django.module
        if django and django.root != ".":
            variables.setdefault("PYTHONPATH", f"${{CI_EVAL_ROOT}}/{django.root}")
        plugins = ["pytest-django"] if "DJANGO_SETTINGS_MODULE" in variables | options.variables else []
        if plugins:
            is_named = "DJANGO_SETTINGS_MODULE" in options.variables
            variables |= runner_variables(project.contents, None if is_named else django)
            own[f"{OWN_FOLDER}/site/{PLUGIN}.py"] = _worker_file("django_runner.py")
        if locked := manifest.locked():
            own[f"{OWN_FOLDER}/locked.txt"] = "\n".join(locked).encode()
        own[f"{OWN_FOLDER}/unbuilt.txt"] = "\n".join((*needs.unbuilt, *plugins)).encode()
        install: list[Command] = [titled("installing it", python, _SCRIPT, "install", *needs.required, *plugins)]
        if needs.optional:
            install.append(titled("installing what its tests need", python, _SCRIPT, "try-install", *needs.optional))
        required, optional, unbuilt = (
            early_requirements(project, each) for each in ((*needs.required, *plugins), needs.optional, needs.unbuilt)
        )
        if settings is not None and required and optional:
            if required.is_all and optional.is_all and unbuilt and unbuilt.is_all:
                lower = install[-1], required.paths | optional.paths | unbuilt.paths | settings
            else:  # the usual steps still follow, and put right whatever this one gets wrong
                arguments = (*required.requirements, "--", *optional.requirements)
                commands.append(titled("installing its dependencies", python, _SCRIPT, "install-early", *arguments))
                lower = commands[-1], required.paths | optional.paths | settings
        commands += install
    else:
        install = [_in_environment(each) if python == _PYTHON else each for each in options.setup]
        count, read = leading_installs(options.setup, {file.path: file for file in project.files})
        if settings is not None and count:
            lower = install[count - 1], read | settings
        commands += install
    commands += [titled("installing further packages", python, _SCRIPT, "add", *packages)] if packages else []
    commands.append(titled("compiling it and its tests", python, _SCRIPT, "finish", *import_roots(project)))
    choice = _choose_python(project, manifest)
    recipe = Recipe(
        name=project.name,
        files=(*(file for file in project.files if file.path not in own), *starmap(File, own.items())),
        commands=tuple(commands),
        env=variables | options.variables,
        image=options.image,
        diagnose=set_up_diagnosis(project),
        default_image=None if choice.line == PYTHON.usual else f"python:{dotted(choice.line)}-bookworm",
    )
    recipe = with_runtime(recipe, choice) if choice.asked and not options.runner_command else recipe
    return with_lower_layer(recipe, *lower) if lower else recipe


def _worker_file(name: str) -> bytes:
    return resources.files("ci_eval.worker.toolchains.pytest").joinpath(name).read_bytes()


def _in_environment(command: Command) -> Command:
    return titled(f"`{shlex.join(command)}`", _PYTHON, _SCRIPT, "activate", *command)


def _choose_python(project: Project, root: Manifest) -> VersionChoice:
    members = root.members()
    members = [each for each in members if is_under(project.src_path, each.folder)] or members
    declared = [each for manifest in (*members, root) for each in manifest.python]
    # The user's own commands may count on what the image's Python has installed, so only a limit replaces that.
    if project.options.setup is None:
        declared += [*pins(project, PYTHON), *hints(project, PYTHON)]
    return choose_version(PYTHON, declared)


def import_roots(project: Project) -> list[str]:
    """The folders from which the source is imported: "." or, say, "src"."""
    files = project.contents
    folder = project.src_path.strip("/")
    if folder in files:
        folder = posixpath.dirname(folder)
    if folder in ("", "."):
        # What lies between `src` and a package is a namespace.
        parents = {re.sub(r"\b(src)/.*", r"\1", posixpath.dirname(each)) for each in source_folders(files, "python")}
        return [*sorted(parents - {""}), "."]
    if f"{folder}/__init__.py" not in files and posixpath.basename(folder) not in ("src", "lib", "python"):
        # A namespace package, whose own folder on the path could hide modules of the standard library.
        return ["src" if folder.startswith("src/") else posixpath.dirname(folder) or "."]
    while folder and f"{folder}/__init__.py" in files:
        folder = posixpath.dirname(folder)
    return ["src" if folder.startswith("src/") else folder or "."]


def _interpreter(program: str) -> str:
    folder, name = posixpath.split(program)
    return posixpath.join(folder, "python3") if name in ("pytest", "py.test") else program
