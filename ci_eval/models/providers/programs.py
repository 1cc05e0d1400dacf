"""A user's own program, as one side has it: its files and the commands that set it up."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ci_eval.cache import digest
from ci_eval.config.section import Section
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError
from ci_eval.sandbox.base import Command, Recipe

# It sees the packages of the image, also where those are in a virtual environment. Some images have no pip to give it.
_MAKE_ENVIRONMENT = """
import importlib.util, os, site, sys, sysconfig, venv
home = os.path.expanduser("~/.venv")
venv.create(home, system_site_packages=True, symlinks=True, with_pip=bool(importlib.util.find_spec("ensurepip")))
if sys.prefix != sys.base_prefix:
    with open(sysconfig.get_path("purelib", vars={"base": home}) + "/image.pth", "w") as file:
        file.writelines(f"import site; site.addsitedir({each!r})\\n" for each in site.getsitepackages())
"""


def _words(value: Any) -> Any:
    if isinstance(value, str):
        words = shlex.split(value)
        if {"&&", "||", "|", ">", "<", ";"} & set(words):
            raise ValueError('commands run without a shell; write [sh, -c, "..."] to use one')
        return words
    # The form that a repository's `setup_commands` have.
    if isinstance(value, list) and len(value) == 2 and isinstance(value[1], list):
        return [value[0], *value[1]]
    return value


CommandLine = Annotated[
    tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...],
    Field(min_length=1),
    BeforeValidator(_words, json_schema_input_type=str | list[str | list[str]]),
]


def read_files(patterns: Sequence[str], section: Section, tree: Tree) -> tuple[File, ...]:
    """By their paths from the repository's root. `section` is the list of patterns."""
    files = {}
    for index, pattern in enumerate(patterns):
        try:
            if not (names := tree.glob(pattern)):
                raise ConfigError(f"`{pattern}` matches no file; paths are relative to the config file")
            found = {name: tree.locate(name) for name in names if tree.exists(name)}
            for name, file in zip(found, tree.store.load(list(found.values())), strict=True):
                path = _from_root(tree, name)
                files[path] = replace(file, path=path)
        except ConfigError as error:
            raise section.at(index).error(str(error)) from error
    return tuple(file for _, file in sorted(files.items()))


def named_files(commands: Iterable[Command], tree: Tree) -> list[str]:
    named = []
    for word in (word for command in commands for word in command):
        with suppress(ConfigError):  # most words are not paths
            named += [word] if tree.exists(word) else []
    return named


def files_digest(files: Iterable[File]) -> str:
    return digest([(file.path, file.data, file.executable) for file in files])


def in_folder(folder: str, command: Command) -> Command:
    """A job holds files as the repository does, and a config's commands start where the config lies."""
    return ("sh", "-c", 'mkdir -p "./$0" && cd "./$0" && exec "$@"', folder, *command) if folder else command


def with_own_python(recipe: Recipe) -> Recipe:
    """Its set-up may run `pip install`, which a job's user cannot do to the image's Python and must not do to ours."""
    if not recipe.commands:
        return recipe
    path = f"${{HOME}}/.venv/bin:{recipe.env.get('PATH', '${PATH}')}"
    commands = (("python3", "-I", "-c", _MAKE_ENVIRONMENT), *recipe.commands)
    return replace(recipe, commands=commands, env={**recipe.env, "PATH": path, "VIRTUAL_ENV": "${HOME}/.venv"})


def _from_root(tree: Tree, name: str) -> str:
    return posixpath.normpath(posixpath.join(tree.folder, name))
