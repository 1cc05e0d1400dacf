"""Finds the files of the repository that a user's program imports or names, so that none is left out by oversight."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from ci_eval.config.text import decode_leniently
from ci_eval.config.tree import File, Tree, with_contents
from ci_eval.errors import ConfigError
from ci_eval.masking import may_hold_secrets
from ci_eval.sandbox.base import Command

SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".rb", ".php", ".sh", ".bash")
# What a relative import may leave unsaid.
_ENDINGS = ("", *SCRIPT_SUFFIXES, ".json", *(f"/index{suffix}" for suffix in (".js", ".mjs", ".ts")))
_PATH = r"[\w./@+-]{1,200}"
_QUOTED = re.compile(r"""(?<=["'`}])[^"'`{}\n]{1,200}(?=["'`])""")
_SETTINGS_SUFFIXES = (".json", ".yml", ".yaml", ".toml", ".ini", ".cfg")
# A missing file crashes a program, but a missing folder may only give it an empty list.
_LISTS_FOLDERS = re.compile(r"(?i)glob(?!al)|listdir|iterdir|scandir|walk|readdir|directory|\*\.\w")
_DEEPEST_JOIN = 4
_LARGEST_SCRIPT = 2**20


def reached_files(
    listed: Sequence[File],
    commands: Iterable[Command],
    search_path: Sequence[str],
    tree: Tree,
    may_be_named: Callable[[str], bool],
) -> list[File]:
    """Those not `listed`. Paths are from the repository's root, but for the folders of `search_path`."""
    finder = _Finder(tree, search_path, may_be_named)
    known, found = {file.path for file in listed}, []
    words = [word for command in commands for word in re.findall(_PATH, " ".join(command))]
    pending = [*listed]
    reached = finder.started_by(words)
    while True:
        for path in dict.fromkeys(reached):
            if path not in known and (file := finder.load(path)):
                known.add(path)
                found.append(file)
                pending.append(file)
        if not pending:
            return found
        reached = finder.used_by(pending.pop(0))


class _Finder:
    def __init__(self, tree: Tree, search_path: Sequence[str], may_be_named: Callable[[str], bool]) -> None:
        self._root, self._folder, self._may_be_named = Tree(tree.store), tree.folder, may_be_named
        store = tree.store
        self._tracked = {path for path in store.names("") if not may_hold_secrets(path) or store.is_tracked(path)}
        self._names = {part for path in self._tracked for part in path.split("/")}
        self._folders = {parent.as_posix() for path in self._tracked for parent in PurePosixPath(path).parents}
        self._places = [tree.folder, *(_joined(tree.folder, each) for each in ("src", *search_path)), "", "src"]

    def load(self, path: str) -> File | None:
        """None if git ignores it, as such a file lies only on this machine."""
        if posixpath.basename(path) in self._names:
            with suppress(ConfigError):
                if (located := self._root.locate(path)) in self._tracked:
                    return replace(with_contents(next(self._root.store.load([located]))), path=path)
        return None

    def started_by(self, words: Sequence[str]) -> Iterator[str]:
        yield from self._named(words, [self._folder])
        for flag, module in pairwise(words):
            if flag == "-m":
                yield from _module_files([f"{module}.__main__"], self._places)

    def used_by(self, file: File) -> Iterator[str]:
        is_shell = file.path.endswith((".sh", ".bash")) or re.match(rb"#![^\n]*sh\b", file.data)
        is_script = file.path.endswith(SCRIPT_SUFFIXES) or file.data.startswith(b"#!")
        if len(file.data) > _LARGEST_SCRIPT or not (is_script or file.path.endswith(_SETTINGS_SUFFIXES)):
            return
        text, here = decode_leniently(file.data), posixpath.dirname(file.path)
        if not is_script:
            yield from self._named(_paths_in(text), [here, self._folder])
            return
        quoted = _QUOTED.findall(text)
        words = list(dict.fromkeys([*quoted, *(re.findall(_PATH, text) if is_shell else _paths_in(" ".join(quoted)))]))
        near = list(dict.fromkeys([here, posixpath.dirname(here), self._folder]))
        # A path is often joined from a folder and a name, and `sys.path` is given folders.
        folders = [word.strip("/") for word in words if posixpath.basename(word.strip("/")) in self._names]
        for _ in range(_DEEPEST_JOIN):
            near += sorted({_joined(place, folder) for place in near for folder in folders} & self._folders - {*near})
        if here not in self._places:
            self._places.append(here)
        yield from self._named(words, near)
        if _LISTS_FOLDERS.search(text):
            yield from self._in_named_folders([*words, *(each.partition("*")[0] for each in quoted)], near)
        if is_shell:
            yield from self.started_by(re.findall(_PATH, text))
        for word in (word for word in words if word.startswith(("./", "../"))):
            stem = _joined(here, re.sub(r"\.[cm]?js$", "", word))  # TypeScript imports a file by its built name
            yield from (stem + ending for ending in _ENDINGS[1:])
        if file.path.endswith(".py"):  # a library's own import finds a module of that name beside the script first
            yield from (_joined(here, f"{name}.py") for name in sorted(sys.stdlib_module_names))
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # it is not Python, or cannot run
            for modules, level in _imports(ast.parse(file.data)):
                package = _joined(here, "../" * (level - 1))
                yield from _module_files(modules, [package] if level else [*near, *self._places])

    def _in_named_folders(self, words: Iterable[str], places: Sequence[str]) -> Iterator[str]:
        """Their data. Code comes by its imports."""
        names = {word.strip("/") for word in words if posixpath.basename(word.strip("/")) in self._names}
        folders = tuple({f"{_joined(place, name)}/" for name in names for place in places})
        inside = sorted(path for path in self._tracked if path.startswith(folders))
        return (
            path for path in inside if not (path.endswith(SCRIPT_SUFFIXES) or "/." in path) and self._may_be_named(path)
        )

    def _named(self, words: Iterable[str], places: Sequence[str]) -> Iterator[str]:
        # A name with no suffix or folder is mostly a word, and a hidden file such as .env holds a machine's settings.
        named = [word.lstrip("/") for word in words if posixpath.splitext(word)[1] or "/" in word]
        paths = (_joined(place, name) for name in named if posixpath.basename(name) in self._names for place in places)
        return (path for path in paths if not posixpath.basename(path).startswith(".") and self._may_be_named(path))


def _paths_in(text: str) -> list[str]:
    return [word for word in re.findall(_PATH, text) if "/" in word]


def _imports(source: ast.AST) -> Iterator[tuple[list[str], int]]:
    """The dotted names that each import may load, and how many dots lead it."""
    for node in ast.walk(source):
        match node:
            case ast.Import(names):
                yield [each.name for each in names], 0
            case ast.ImportFrom(module, names, level):
                yield [".".join(filter(None, (module, each.name))) for each in names], level or 0
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(_, "import_module"),
                [ast.Constant(str(name)), *_],
            ):
                yield [name.lstrip(".")], len(name) - len(name.lstrip("."))


def _module_files(modules: Iterable[str], places: Sequence[str]) -> Iterator[str]:
    for parts in (module.split(".") for module in modules):
        for place in places:
            for stem in (_joined(place, "/".join(parts[: end + 1])) for end in range(len(parts))):
                yield from (f"{stem}.py", f"{stem}/__init__.py")
            yield from [_joined(place, "__init__.py")] * (len(places) == 1)  # the package of a relative import


def _joined(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined
