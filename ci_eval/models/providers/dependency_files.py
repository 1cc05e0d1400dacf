"""Splits a program's set-up into the part that installs its dependencies, and the part that needs its code."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ci_eval.config.tree import File, matches_glob
from ci_eval.sandbox.base import Command, Dependencies, Recipe

# Only what is listed here is known to read nothing but the files that it names. Any other command gets all the files.
_PIP = re.compile(r"(pip3?|python3? -m pip|uv pip) install ")
_PIP_FLAGS = re.compile(
    r"-q+|-U|--(quiet|upgrade|pre|no-deps|no-cache-dir|no-compile|require-hashes|prefer-binary|no-input"
    r"|disable-pip-version-check|(only|no)-binary=\S+|hash=\S+|(extra-)?index-url=https?://\S+)"
)
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,. -]*\])?\s*([<>=!~]=?=?\s*[\w.*+!-]+\s*,?\s*)*(;[^/]*)?")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|gz|bz2|xz)$")
_NPM = re.compile(r"npm (ci|i|install)( (--(no-audit|no-fund|silent|legacy-peer-deps|ignore-scripts|omit=\w+)))*")
_NPM_FILES = ("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc")
_NPM_SCRIPTS = re.compile(r"(pre|post)?(install|prepare|dependencies)|prepublish")
# One of these in a folder above may make the program a member of a workspace.
_INHERITED = ("package.json", "pyproject.toml", "uv.toml")
_ON_DISK = re.compile(rb'"(file:|link:|workspace:|\.\.?/|~/|/)|"link":\s*true')


def with_dependencies(
    recipe: Recipe, commands: Sequence[Command], setup_files: Sequence[str] | None, folder: str
) -> Recipe:
    """`commands` are the recipe's first ones, as the config has them. `folder` is the config's."""
    files = {posixpath.relpath(f"/{file.path}", f"/{folder}"): file for file in recipe.files}
    if setup_files is not None:
        count, names = len(commands), {name for name in files if any(matches_glob(name, each) for each in setup_files)}
        recipe = replace(recipe, advice="check that `setup_files` lists all that it needs, since it sees no others")
    else:
        count, names = 0, set()
        while count < len(commands) and (read := _files_read_by(commands[count], files)) is not None:
            count, names = count + 1, names | read
    if not count:
        return recipe
    paths = frozenset(files[name].path for name in names)
    return replace(recipe, dependencies=Dependencies(paths, recipe.commands[count - 1]))


def _files_read_by(command: Command, files: Mapping[str, File]) -> set[str] | None:
    """None if that is not known."""
    line = " ".join(command)
    if any(name.startswith("../") and posixpath.basename(name) in _INHERITED for name in files):
        return None
    if pip := _PIP.match(line):
        found = _requirement_files(command[len(pip[0].split()) :], "", files, frozenset())
        settings = {"uv.toml", "pyproject.toml"} & files.keys() if command[0] == "uv" else set()
        return None if found is None or settings else found
    if _NPM.fullmatch(line) and "package.json" in files:
        return _npm_files(files)
    return None


def _requirement_files(
    words: Sequence[str], folder: str, files: Mapping[str, File], seen: frozenset[str]
) -> set[str] | None:
    found, pending = set(), list(words)
    while pending:
        word = pending.pop(0)
        if listed := re.fullmatch(r"(?:-[rc]|--requirement=?|--constraint=?)\s*(.*)", word):
            name = posixpath.normpath(posixpath.join(folder, listed[1] or (pending.pop(0) if pending else "")))
            if name not in files or name in seen:
                return None
            inner = _requirement_files(_lines(files[name]), posixpath.dirname(name), files, seen | {name})
            if inner is None:
                return None
            found |= {name, *inner}
        elif not (_PIP_FLAGS.fullmatch(word) or _is_from_an_index(word)):
            return None
    return found


def _lines(file: File) -> list[str]:
    text = re.sub(r"(?m)(^|\s)#.*", "", file.data.decode("utf-8-sig", errors="replace"))
    return [line.strip() for line in re.sub(r"\\\r?\n|--hash=\S+", " ", text).splitlines() if line.strip()]


def _is_from_an_index(word: str) -> bool:
    return bool(_REQUIREMENT.fullmatch(word)) and not _ARCHIVE.search(word)


def _npm_files(files: Mapping[str, File]) -> set[str] | None:
    try:
        manifest = json.loads(files["package.json"].data)
        runs_own_code = any(map(_NPM_SCRIPTS.fullmatch, manifest.get("scripts", {}))) or "binding.gyp" in files
        sources = json.dumps({key: manifest[key] for key in manifest if re.search("(?i)dependencies|overrides", key)})
    except (ValueError, AttributeError, TypeError):
        return None
    locks = [files[name].data for name in _NPM_FILES[1:3] if name in files]
    if runs_own_code or "workspaces" in manifest or any(map(_ON_DISK.search, (sources.encode(), *locks))):
        return None
    return {name for name in _NPM_FILES if name in files}
