"""Splits a set-up into the part that installs its dependencies, and the part that needs its code."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ci_eval.config.text import decode_leniently
from ci_eval.config.tree import File, matches_glob
from ci_eval.sandbox.base import OWN_FOLDER, Command, Dependencies, Recipe

# Only what is listed here is known to read nothing but the files that it names. Any other command gets all the files.
_PIP = re.compile(r"(pip3?|python3? -m pip|uv pip) install ")
_PIP_FLAGS = re.compile(
    r"-q+|-U|--(quiet|upgrade|pre|no-deps|no-cache-dir|no-compile|require-hashes|prefer-binary|no-input"
    r"|disable-pip-version-check|(only|no)-binary=\S+|hash=\S+|(extra-)?index-url=https?://\S+)"
)
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,. -]*\])?\s*([<>=!~]=?=?\s*[\w.*+!-]+\s*,?\s*)*(;[^/]*)?")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|gz|bz2|xz)$")
_NPM = re.compile(r"npm (ci|i|install)( (--(no-audit|no-fund|silent|legacy-peer-deps|ignore-scripts|omit=\w+)))*")
_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
# These are, or can name, further files that an installer reads.
_NPM_SETTINGS = re.compile(r"binding\.gyp|pnpm-workspace\.yaml|\.pnpmfile\..*|\.yarnrc.*|(\.yarn|node_modules)/.*")
_NPM_SCRIPTS = re.compile(r"(pre|post)?(install|prepare|dependencies)|prepublish")
# One of these in a folder above may make the program a member of a workspace.
_INHERITED = ("package.json", "pyproject.toml", "uv.toml")
_ON_DISK = re.compile(rb'"(\.\.?/|~/|/)|(?<![\w-])(file|link|workspace|portal|patch):[^\s]|"link":\s*true')
# A range or a tag, a package or `owner/repository`, or an address.
_FROM_ELSEWHERE = re.compile(r"(?!.*\.(tgz|tar|gz)$)[^/]*(/[^/]*)?|(npm|https?|git(hub|lab|\+ssh|\+https?)?):.*")
_GIT_HOOKS = ("husky", "husky install")  # they do nothing without a repository


def with_dependencies(
    recipe: Recipe, commands: Sequence[Command], setup_files: Sequence[str] | None, folder: str
) -> Recipe:
    """`commands` are the recipe's first ones, as the config has them. `folder` is the config's."""
    files = {posixpath.relpath(f"/{file.path}", f"/{folder}"): file for file in recipe.files}
    if setup_files is not None:
        count, names = len(commands), {name for name in files if any(matches_glob(name, each) for each in setup_files)}
        recipe = replace(recipe, advice="check that `setup_files` lists all that it needs, since it sees no others")
    else:
        count, names = leading_installs(commands, files)
    if not count:
        return recipe
    return with_lower_layer(recipe, recipe.commands[count - 1], (files[name].path for name in names))


def with_lower_layer(recipe: Recipe, last_command: Command, paths: Iterable[str]) -> Recipe:
    """The commands up to that one get only these files, and ci-eval's own."""
    own = (file.path for file in recipe.files if file.path.startswith(f"{OWN_FOLDER}/"))
    return replace(recipe, dependencies=Dependencies(frozenset((*paths, *own)), last_command))


def leading_installs(commands: Sequence[Command], files: Mapping[str, File]) -> tuple[int, set[str]]:
    """How many of the first commands are known to read only some of the files, and which."""
    count, names = 0, set[str]()
    while count < len(commands) and (read := _files_read_by(commands[count], files)) is not None:
        count, names = count + 1, names | read
    return count, names


def _files_read_by(command: Command, files: Mapping[str, File]) -> set[str] | None:
    """None if that is not known."""
    line = " ".join(command)
    if any(name.startswith("../") and posixpath.basename(name) in _INHERITED for name in files):
        return None
    if pip := _PIP.match(line):
        found = requirement_files(command[len(pip[0].split()) :], files)
        settings = {"uv.toml", "pyproject.toml"} & files.keys() if command[0] == "uv" else set()
        return None if found is None or settings else found
    if _NPM.fullmatch(line) and "package.json" in files:
        return npm_files(files)
    return None


def requirement_files(
    words: Sequence[str], files: Mapping[str, File], folder: str = "", seen: frozenset[str] = frozenset()
) -> set[str] | None:
    """Those that `pip install` reads with these arguments. None if it may read any."""
    found, pending = set(), list(words)
    while pending:
        word = pending.pop(0)
        if listed := re.fullmatch(r"(?:-[rc]|--requirement=?|--constraint=?)\s*(.*)", word):
            name = posixpath.normpath(posixpath.join(folder, listed[1] or (pending.pop(0) if pending else "")))
            if name not in files or name in seen or files[name].is_link:
                return None
            inner = requirement_files(_lines(files[name]), files, posixpath.dirname(name), seen | {name})
            if inner is None:
                return None
            found |= {name, *inner}
        elif not (_PIP_FLAGS.fullmatch(word) or _is_from_an_index(word)):
            return None
    return found


def _lines(file: File) -> list[str]:
    text = re.sub(r"(?m)(^|\s)#.*", "", decode_leniently(file.data))
    return [line.strip() for line in re.sub(r"\\\n|--hash=\S+", " ", text).splitlines() if line.strip()]


def _is_from_an_index(word: str) -> bool:
    return bool(_REQUIREMENT.fullmatch(word)) and not _ARCHIVE.search(word)


def npm_files(files: Mapping[str, File]) -> set[str] | None:
    """Those that npm, pnpm and yarn read to install a project's packages. None if they may read any."""
    try:
        manifest = json.loads(files["package.json"].data)
        scripts = [script for name, script in manifest.get("scripts", {}).items() if _NPM_SCRIPTS.fullmatch(name)]
        keys = [key for key in manifest if re.search("(?i)dependencies|overrides|resolutions|pnpm", key)]
        sources = json.dumps({key: manifest[key] for key in keys}).encode()
    except (KeyError, ValueError, AttributeError, TypeError):
        return None
    read = {name for name in ("package.json", ".npmrc", *_NPM_LOCKS) if name in files}
    if any(script not in _GIT_HOOKS for script in scripts) or "workspaces" in manifest or b'"patched' in sources:
        return None
    if any(map(_NPM_SETTINGS.fullmatch, files)) or any(files[name].is_link for name in read):
        return None
    if not all(map(_FROM_ELSEWHERE.fullmatch, re.findall(r'": "([^"]*)"', sources.decode()))):
        return None
    locks = [files[name].data for name in _NPM_LOCKS if name in files]
    return None if any(map(_ON_DISK.search, (sources, *locks))) else read
