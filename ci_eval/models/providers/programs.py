"""A user's own program, as one side has it: its files and the commands that set it up."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ci_eval.config.section import Section
from ci_eval.config.tree import File, Tree, with_contents
from ci_eval.errors import ConfigError
from ci_eval.masking import may_hold_secrets
from ci_eval.models.providers.program_files import reached_files
from ci_eval.sandbox.base import Command, Recipe

# It sees the packages of the image, also where those are in a virtual environment.
# The image's pip serves it too, as a copy of its own takes seconds to make. Some images have none to give it.
_MAKE_ENVIRONMENT = """
import importlib.util, os, site, sys, sysconfig, venv
home = os.path.expanduser("~/.venv")
has_pip, can_get_pip = map(importlib.util.find_spec, ("pip", "ensurepip"))
venv.create(home, system_site_packages=True, symlinks=True, with_pip=bool(can_get_pip and not has_pip))
for name in ("pip", "pip3") if has_pip else ():
    with open(os.open(f"{home}/bin/{name}", os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
        file.write('#!/bin/sh\\nexec "$(dirname "$0")/python3" -m pip "$@"\\n')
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


def read_named(names: Iterable[str], tree: Tree) -> list[File]:
    """By their paths from the repository's root. What a link leads to stands in its place."""
    found = {name: tree.locate(name) for name in names if tree.exists(name)}
    loaded = map(with_contents, tree.store.load(list(found.values()))) if found else ()
    return [replace(file, path=tree.from_root(name)) for name, file in zip(found, loaded, strict=True)]


def read_files(patterns: Sequence[str], section: Section, tree: Tree) -> tuple[File, ...]:
    """What the patterns match, sorted. `section` is the list of patterns."""
    files: dict[str, File] = {}
    for index, pattern in enumerate(patterns):
        try:
            goes_below = "*" not in pattern.rstrip("*") or "/**/" in pattern
            if goes_below and (inner := tree.submodules(pattern)):
                raise ConfigError(f"`{min(inner)}` is a submodule, whose edits cannot be seen; commit its files here")
            if not (found := read_named(_matches(pattern, tree), tree)):
                raise ConfigError(f"`{pattern}` matches no file; paths are relative to the config file")
        except ConfigError as error:
            raise section.at(index).error(str(error)) from error
        files |= {
            file.path: file for file in found if file.path == tree.from_root(pattern) or not _is_private(file, tree)
        }
    return tuple(file for _, file in sorted(files.items()))


def _matches(pattern: str, tree: Tree) -> list[str]:
    """A folder that it matches stands for all below it, as one that it names does."""
    return (
        [pattern]
        if tree.exists(pattern)
        else sorted({*tree.watched_by(pattern), *tree.watched_by(pattern.rstrip("/") + "/**")})
    )


def _is_private(file: File, tree: Tree) -> bool:
    """One that lies in a listed folder of this machine alone, and by its name holds secrets."""
    return may_hold_secrets(file.path) and not tree.store.is_tracked(file.path)


def read_given(patterns: Sequence[str], commands: Sequence[Command], entry: Section, tree: Tree) -> tuple[File, ...]:
    """The files that its entry lists or its commands name."""
    return read_files([*patterns, *_named_files(commands, tree)], entry.at("files"), tree)


def read_program(
    patterns: Sequence[str],
    commands: Sequence[Command],
    env: Mapping[str, str],
    entry: Section,
    tree: Tree,
    may_be_named: Callable[[str], bool] = lambda path: True,
) -> tuple[tuple[File, ...], tuple[File, ...]]:
    """Those of `read_given`, and the further ones that they import or name."""
    given = read_given(patterns, commands, entry, tree)
    if not commands:
        return given, ()
    search_path = [folder for name in ("PYTHONPATH", "NODE_PATH") for folder in env.get(name, "").split(":") if folder]
    lines = [*commands, tuple(env.values())]
    reached = reached_files(given, lines, search_path, tree, lambda path: path != entry.file and may_be_named(path))
    return given, tuple(sorted(reached, key=lambda file: file.path))


def _named_files(commands: Iterable[Command], tree: Tree) -> list[str]:
    named = []
    for word in (word for command in commands for word in command):
        with suppress(ConfigError):  # most words are not paths
            named += [word] if tree.exists(word) else []
    return named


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
