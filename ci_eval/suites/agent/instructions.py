"""The files that tell an agent how to work: those listed, those that it reads unasked, and all that they name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from ci_eval.config.text import decode_leniently
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError
from ci_eval.languages import is_test_file
from ci_eval.languages.layout import is_under
from ci_eval.models.providers.program_files import reached_files
from ci_eval.models.providers.programs import read_named
from ci_eval.sandbox.base import Command
from ci_eval.suites.agent.started_files import started_by

_READ_UNASKED = re.compile(
    r"(.*/)?(AGENTS(\.override)?\.md|CLAUDE(\.local)?\.md|\.(agents|claude|codex)/.*)"
    r"|\.mcp\.json|\.aider(\.conf\.yml|\.model\.settings\.yml|ignore)"
)
_NAMED = re.compile(r"\b(?:AGENTS|CLAUDE)\.md\b|\.mcp\.json\b")
_IMPORT = re.compile(r"(?<![\w@])@((?:\\ |[^\s`])+)")
_MENTIONS = (re.compile(r"[\w./+-]+"), re.compile(r"[`\"'<(]([^`\"'<>()#\n]+)"))  # bare, or set off and with spaces
_DOCUMENT = re.compile(
    r"(.*/)?([^/]+\.(?i:md|mdx|mdc|markdown|rst|adoc|asciidoc|txt|text|org|tex)|[A-Z][A-Z_-]+|\.\w+rules)"
    r"|(.*/)?(docs?|documentation)/.*\.(html?|json|ya?ml|toml|xml|csv|tsv)"
)
# Named like documents, but part of the project's build, which is the base's on both sides.
_BUILD_FILE = re.compile(
    r"(.*/)?([^/]*(requirements|constraints)[\w.-]*\.txt|requirements/[^/]+\.txt|CMakeLists\.txt|BUILD|WORKSPACE|VERSION)"
)


def in_workspace(files: Iterable[File], folder: str) -> dict[str, File]:
    """`folder` is the one that stands for the workspace's top."""
    return {re.sub(r"^(\.\./)+", "", posixpath.relpath(f"/{file.path}", f"/{folder}")): file for file in files}


def is_above(file: File, folder: str) -> bool:
    """Whether it is of the repository around a project, and so holds beside the project's own, not in its place."""
    return _home(file.path) != folder and is_under(folder, _home(file.path))


def _home(path: str) -> str:
    """The folder that an instruction file holds for."""
    return posixpath.dirname(re.sub(r"(^|/)\.(agents|claude|codex)/.*", r"\1", path))


def joined(outer: File, inner: File) -> File:
    """As agents read them: the text of both, the nearer last, and of other files only the nearer."""
    return replace(inner, contents=outer.data + b"\n\n" + inner.data) if inner.path.endswith(".md") else inner


def imported_by(files: Iterable[File], tree: Tree) -> list[File]:
    """Through any number of `@path` lines. What is no file of the repository is a mention, or is on another machine."""
    pending = list(files)
    root, known, found = Tree(tree.store), {file.path for file in pending}, []
    while pending:
        file = pending.pop(0)
        for name in _IMPORT.findall(decode_leniently(file.data)) if file.path.lower().endswith(".md") else ():
            plain = name.replace("\\ ", " ").partition("#")[0]
            homes = dict.fromkeys(map(posixpath.dirname, (file.path, root.locate(file.path))))
            for home, spelling in ((home, each) for home in homes for each in (plain, plain.rstrip(".,;:!?)]*_\"'"))):
                path = posixpath.normpath(posixpath.join(home, spelling))
                with suppress(ConfigError):
                    if path not in known and root.exists(path):
                        known.add(path)
                        found += (loaded := read_named([path], root))
                        pending += loaded
    return found


def documents_named_by(files: Iterable[File], project: Tree, names: Iterable[str]) -> list[File]:
    """An agent that is told to follow a document reads it, though nothing imports it, and goes on to those it names.

    `names` are the project's.
    """
    unread = {project.from_root(name): name for name in names if _is_document(name)}
    pending, found = [file for file in files if _is_document(file.path)], []
    while pending and unread:
        mentioned = _paths_mentioned_in(pending.pop(), project.folder)
        # A folder stands for its documents, but for the data that tests keep as text.
        reached = [
            path
            for path, name in unread.items()
            if path in mentioned or (not is_test_file(name) and not mentioned.isdisjoint(_folders_of(path)))
        ]
        found += (loaded := read_named([unread.pop(path) for path in reached], project))
        pending += loaded
    return sorted(found, key=lambda file: file.path)


def _is_document(path: str) -> bool:
    return bool(_DOCUMENT.fullmatch(path)) and not _BUILD_FILE.fullmatch(path)


def _paths_mentioned_in(file: File, project_folder: str) -> set[str]:
    """From the repository's root. One that could be a folder is there with a slash at its end too."""
    text, paths = decode_leniently(file.data), set()
    for name in {unquote(each).rstrip(". ") for pattern in _MENTIONS for each in pattern.findall(text)}:
        for home in (posixpath.dirname(file.path), project_folder):
            paths.add(path := posixpath.normpath(posixpath.join(home, name.lstrip("/"))))
            # A word with no slash, such as "docs", is seldom meant as a path.
            if "/" in name and re.search(r"\w", name):
                paths.add(f"{path}/")
    return paths


def _folders_of(path: str) -> Iterator[str]:
    return (path[: slash.end()] for slash in re.finditer("/", path))


def project_instructions(folder: str, tree: Tree, listed: Collection[str], watched: Iterable[str]) -> dict[str, File]:
    """Those of a `local` source. Its code is the base's on both sides, but each side has its own of these.

    `watched` are further paths, from the repository's root.
    """
    project = Tree(tree.store, folder)
    names = project.glob("**")
    for path in project.submodules("**"):
        if _READ_UNASKED.fullmatch(f"{path}/"):
            raise ConfigError(f"`{path}` is a submodule, whose edits cannot be seen; commit its files here")
    # A generated task has a copy of the project.
    copies = tuple(f"{name.removesuffix('task.toml')}environment/" for name in names if name.endswith("/task.toml"))
    wanted = {posixpath.relpath(f"/{path}", f"/{folder}") for path in watched}
    names = [name for name in names if not name.startswith(copies)]
    found = read_named((name for name in names if _READ_UNASKED.fullmatch(name) or name in wanted), project)
    started = started_by([file for file in found if not file.path.endswith(".md")], project)
    # A task's own files are the yardstick's, and may hold its answer.
    tasks = tuple(each.removesuffix("environment/") for each in copies)
    documents = (name for name in names if not name.startswith(tasks))
    naming = [*found, *read_named((name for name in names if name in listed), project)]
    named = documents_named_by([*naming, *imported_by(naming, tree)], project, documents)
    own = [file for place, file in in_workspace([*found, *started, *named], folder).items() if place not in listed]
    files = in_workspace([*own, *imported_by(own, tree)], folder)
    return {place: file for place, file in files.items() if place not in listed}


def made_by_setup(commands: Sequence[Command], project: Tree) -> str | None:
    """An instruction file that set-up names and the project lacks."""
    scripts = reached_files([], commands, (), project, lambda path: not path.endswith(".md"))
    texts = [*map(" ".join, commands), *(decode_leniently(file.data) for file in scripts)]
    present = {posixpath.basename(path) for path in project.glob("**")}
    return min({name for text in texts for name in _NAMED.findall(text)} - present, default=None)


def uncommitted_among(paths: Iterable[str], known: Collection[str], own_folders: Collection[str]) -> str | None:
    """An instruction file that set-up has left in a workspace, and not as part of a dependency or a build."""
    found = (path for path in paths if _READ_UNASKED.fullmatch(path) and path not in known)
    return min((path for path in found if (_home(path) or ".") in own_folders), default=None)


def refusal_of_generated(path: str) -> str:
    return f"set-up writes `{path}`, so an edit to what it is made from would go unmeasured; commit that file"
