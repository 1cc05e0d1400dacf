"""How a Python project is installed, so that its tests import the project's own files wherever a job puts them."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from importlib import resources

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Command, Recipe
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.pytest.dependencies import find_dependencies

# pytest does not look into a folder whose name starts with a dot.
OWN_FOLDER = ".ci-eval"
_PYTHON = f"{OWN_FOLDER}/venv/bin/python"
_SCRIPT = f"{OWN_FOLDER}/install.py"


def python_of(options: ProjectOptions) -> str:
    """The interpreter that has the project and pytest."""
    if options.runner_command is None or options.setup is None:
        return _PYTHON
    return _interpreter(options.runner_command)


def python_recipe(project: Project, packages: Sequence[str] = ()) -> Recipe:
    """`packages` are further requirements, for tools that run beside the tests."""
    options = project.options
    python = python_of(options)
    commands: list[Command] = []
    if python == _PYTHON:
        # An image that the user chose may hold the dependencies already.
        inherit = ["--system-site-packages"] if options.image or options.setup is not None else []
        base = _interpreter(options.runner_command or "python3")
        commands.append((base, "-m", "venv", *inherit, f"{OWN_FOLDER}/venv"))
    if options.setup is None:
        needs = find_dependencies(project.contents)
        commands.append((python, _SCRIPT, "install", *needs.required, *packages))
        commands += [(python, _SCRIPT, "try-install", *needs.optional, *packages)] if needs.optional else []
    else:
        commands += [(python, _SCRIPT, "activate", *each) if python == _PYTHON else each for each in options.setup]
        commands += [(python, _SCRIPT, "install", *packages)] if packages else []
    commands.append((python, _SCRIPT, "finish", *import_roots(project)))
    script = resources.files("ci_eval.worker.toolchains.pytest").joinpath("install.py").read_bytes()
    return Recipe(
        name=project.name,
        files=(*(file for file in project.files if file.path != _SCRIPT), File(_SCRIPT, script)),
        commands=tuple(commands),
        env=options.variables,
        image=options.image,
    )


def import_roots(project: Project) -> list[str]:
    """The folders from which the source is imported: "." or, say, "src"."""
    files = project.contents
    folder = project.src_path.strip("/")
    if folder in files:
        folder = posixpath.dirname(folder)
    if folder in ("", "."):
        is_src_layout = "src/__init__.py" not in files and any(path.startswith("src/") for path in files)
        return ["src", "."] if is_src_layout else ["."]
    if f"{folder}/__init__.py" not in files and posixpath.basename(folder) not in ("src", "lib", "python"):
        # A namespace package, whose own folder on the path could hide modules of the standard library.
        return ["src" if folder.startswith("src/") else posixpath.dirname(folder) or "."]
    while folder and f"{folder}/__init__.py" in files:
        folder = posixpath.dirname(folder)
    return ["src" if folder.startswith("src/") else folder or "."]


def _interpreter(program: str) -> str:
    folder, name = posixpath.split(program)
    return posixpath.join(folder, "python3") if name in ("pytest", "py.test") else program
