"""The hooks and servers that an agent's settings start, with all the files that those use."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise

from ci_eval.config.text import decode_leniently
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError
from ci_eval.languages.layout import is_under
from ci_eval.models.providers.program_files import SCRIPT_SUFFIXES, reached_files
from ci_eval.models.providers.programs import read_named

_SETTINGS = (".json", ".toml", ".yml", ".yaml")
_FOLDER_VARIABLE = re.compile(r'"?\$\{?\w+\}?"?/')
_STRING_OR_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|[\w./@+-]+')
_BEFORE_A_FOLDER = ("cd", "cwd", "--cwd", "--dir", "--directory", "--prefix", "--project", "-C")
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}


def started_by(files: Sequence[File], project: Tree) -> list[File]:
    words = [word for file in files if file.path.endswith(_SETTINGS) for word in _words_of_settings(file)]
    folders = [".", *(word for before, word in pairwise(words) if before in _BEFORE_A_FOLDER)]
    if _PACKAGE_MANAGERS.intersection(words):
        words += [word for folder in folders for word in _words_of_scripts(words, folder, project)]
    scripts = [word for word in words if word.endswith(SCRIPT_SUFFIXES)]
    wanted = {posixpath.normpath(posixpath.join(folder, word)) for folder in folders for word in scripts}
    go_packages = set(map(posixpath.normpath, re.findall(r"\bgo (?:args )?run (\S+)", " ".join(words))))

    def is_named(name: str) -> bool:
        return name in wanted or (name.endswith(".go") and posixpath.dirname(name) in go_packages)

    named = [file for file in read_named(filter(is_named, project.glob("**")), project) if file not in files]
    is_projects = partial(is_under, folder=project.folder)
    return named + reached_files([*files, *named], [tuple(words)], (), project, is_projects)


def _words_of_settings(file: File) -> Iterator[str]:
    text = decode_leniently(file.data)
    with suppress(ValueError, TypeError, RecursionError):
        # To allow or deny a command starts nothing.
        text = json.dumps({**json.loads(text), "permissions": None})
    for found in _STRING_OR_WORD.findall(text):
        with suppress(ValueError):
            found = json.loads(found) if found.startswith('"') else found
        yield from _words(found)


def _words_of_scripts(names: Sequence[str], folder: str, project: Tree) -> Iterator[str]:
    """Of those in the folder's package.json that are named."""
    with suppress(ConfigError, ValueError, LookupError, TypeError, AttributeError):
        scripts = json.loads(project.read(posixpath.join(folder, "package.json")))["scripts"]
        yield from [word for name, script in scripts.items() if name in names for word in _words(script)]


def _words(command: str) -> list[str]:
    """Also the whole of it, as one of a server's `args` may be a path with a space."""
    command = _FOLDER_VARIABLE.sub(lambda found: '"' * (found[0].count('"') == 1) + "./", command)
    with suppress(ValueError):
        if (words := shlex.split(command)) != [command]:
            return [command, *words]
    return [command]
