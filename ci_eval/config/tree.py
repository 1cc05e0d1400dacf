"""One side's files: a folder as it stands, or a commit. No path, link included, can leave the repository."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

from ci_eval.config.git import git, split_paths
from ci_eval.config.text import decode
from ci_eval.errors import CheckoutError, ConfigError
from ci_eval.spooled import Contents, SpooledBytes

MAX_FILE_BYTES = 256 * 2**20
_MAX_BYTES_IN_MEMORY = 8 * 2**20  # of the files that are loaded together
_MAX_LINKS = 40
LFS_POINTER = re.compile(rb"version \S+git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n?")
_NEVER_SOURCE = frozenset({".git", "__pycache__", ".venv", ".ci-eval-cache", "ci-eval-out"})


@dataclass(frozen=True, slots=True)
class File:
    path: str
    contents: Contents  # a link's target, if it is one
    executable: bool = False
    is_link: bool = False

    @property
    def data(self) -> bytes:
        return bytes(self.contents)


class Store(Protocol):
    """Paths are from the repository's root, with no link among their folders."""

    def names(self, folder: str) -> list[str]:
        """Every file and link below a folder, sorted."""

    def link(self, path: str) -> str | None: ...

    def is_file(self, path: str) -> bool: ...

    def load(self, paths: Sequence[str]) -> Iterator[File]: ...

    def submodules(self) -> Mapping[str, bytes]:
        """The commit of each, by its path."""

    def is_tracked(self, path: str) -> bool: ...


@dataclass(frozen=True)
class Tree:
    """Paths are relative to `folder`, which is where the config lies."""

    store: Store
    folder: str = ""

    @classmethod
    def of_folder(cls, root: Path, folder: str = "") -> Tree:
        return cls(FolderStore(root), folder)

    def locate(self, path: str) -> str:
        """The path from the repository's root, with links followed."""
        outside = ConfigError(f"the path `{path}` leaves the repository; give a relative path to a file inside it")
        if path.startswith("/") or "\0" in path:
            raise outside
        pending = f"{self.folder}/{path}".split("/")[::-1]
        parts: list[str] = []
        links = 0
        while pending:
            part = pending.pop()
            if part.lower() == ".git" or (part == ".." and not parts):
                raise outside
            if part == "..":
                parts.pop()
            elif part in ("", "."):
                continue
            elif (target := self.store.link("/".join([*parts, part]))) is None:
                parts.append(part)
            elif target.startswith("/") or (links := links + 1) > _MAX_LINKS:
                raise outside
            else:
                pending.extend(target.split("/")[::-1])
        return "/".join(parts)

    def from_root(self, path: str) -> str:
        """As `locate`, but with links left as they are."""
        return posixpath.normpath(posixpath.join(self.folder, path))

    def exists(self, path: str) -> bool:
        return self.store.is_file(self.locate(path))

    def read(self, path: str) -> bytes:
        located = self.locate(path)
        if not self.store.is_file(located):
            hint = "write `/` between folders" if "\\" in path else "paths are relative to the config file"
            raise ConfigError(f"there is no file `{located or path}`; {hint}")
        return with_contents(next(self.store.load([located]))).data

    def text(self, path: str) -> str:
        return decode(self.read(path), self.locate(path))

    def glob(self, pattern: str) -> list[str]:
        """The files that match, sorted. `**` crosses folders, and naming a folder matches all below it."""
        if self.exists(pattern):
            return [pattern]
        start, matcher = _split_glob(pattern)
        names = self._through_links(self.locate(start))
        return sorted(posixpath.join(start, name) for name in names if matcher.fullmatch(name))

    def watched_by(self, pattern: str) -> list[str]:
        """As `glob`, by all that the pattern may mean, since to watch too little hides an edit."""
        return sorted({name for reading in _readings(pattern) for name in self.glob(reading)})

    def submodules(self, pattern: str) -> dict[str, bytes]:
        """The commits of those that the glob may reach into, whose files no side has. By path from the root."""
        starts = {posixpath.join(self.locate(_split_glob(reading)[0]), "") for reading in _readings(pattern)}
        return {
            path: commit
            for path, commit in self.store.submodules().items()
            if any(f"{path}/".startswith(start) or start.startswith(f"{path}/") for start in starts)
        }

    def walk(self, folder: str) -> Iterator[File]:
        """The files and links below a folder, with paths relative to it. Nothing of `.git` is among them."""
        located = self.locate(folder)
        names = self._below(located)
        for name, file in zip(names, self.store.load([posixpath.join(located, name) for name in names]), strict=True):
            yield File(name, file.contents, file.executable, file.is_link)

    def _through_links(self, located: str, entered: tuple[str, ...] = ()) -> Iterator[str]:
        """As `_below`, and with what lies behind each link to a folder of the repository, unless that is a loop."""
        root = Tree(self.store)
        for name in self._below(located):
            path, target = posixpath.join(located, name), None
            if self.store.link(path) is not None:
                with suppress(ConfigError):
                    target = None if root.exists(path) else root.locate(path)
            if target is None or not self.store.names(target):
                yield name
            elif target and target not in entered and not path.startswith(f"{target}/"):
                yield from (f"{name}/{each}" for each in self._through_links(target, (*entered, target)))

    def _below(self, located: str) -> list[str]:
        return [name[len(located) :].lstrip("/") for name in self.store.names(located)]


def with_contents(file: File) -> File:
    """A subject that ran on a pointer would fail for no fault of its own."""
    if LFS_POINTER.fullmatch(file.data):
        raise CheckoutError(
            f"`{file.path}` is in Git LFS, and its contents are not here; fetch them for both sides with "
            "`git lfs fetch`, and check out with `lfs: true`"
        )
    return file


def submodules_in(index: bytes) -> dict[str, bytes]:
    """From the output of `git ls-files -zs`."""
    rows = (row.partition(b"\t") for row in index.split(b"\0") if row.startswith(b"160000"))
    return {os.fsdecode(path): facts.split()[1] for facts, _, path in rows}


def _readings(glob: str) -> Iterator[str]:
    """It may name folders, or have `{a,b}`, or brackets that are part of a name."""
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob):
        for choice in braces[1].split(","):
            yield from _readings(glob[: braces.start()] + choice + glob[braces.end() :])
    for spelling in {glob, glob.replace("[", "\\[")}:
        yield spelling
        if re.search(r"[*?\[]", glob) and not glob.endswith("*"):
            yield f"{spelling.rstrip('/')}/**"


def matches_glob(path: str, glob: str) -> bool:
    """Whether it, or a folder above it, matches any reading of the glob."""
    parts = path.split("/")
    return any(each.fullmatch("/".join(parts[: end + 1])) for each in _patterns(glob) for end in range(len(parts)))


@cache
def _patterns(glob: str) -> list[re.Pattern[str]]:
    return [_compile_glob(reading) for reading in _readings(posixpath.normpath(glob))]


def _split_glob(pattern: str) -> tuple[str, re.Pattern[str]]:
    """The folder before its first wildcard, and what must match below that."""
    parts = pattern.rstrip("/").split("/")
    fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
    return "/".join(parts[:fixed]), _compile_glob("/".join(parts[fixed:]) or "**")


def _compile_glob(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = []
    for token in re.findall(r"(?:\*\*/)+|\*+|\?|\\\[|\[!?[\w.-]+\]|.", pattern):
        if token == r"\[" or (len(token) > 1 and token.startswith("[")):
            pieces.append(token.replace("[!", "[^"))
        else:
            pieces.append(wildcards.get("**/" if token.endswith("*/") else token[:2], re.escape(token)))
    try:
        return re.compile("".join(pieces), re.DOTALL)
    except re.error as error:
        raise ConfigError(f"`{pattern}` is not a valid glob ({error.msg}); fix the brackets") from error


def _check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ConfigError(f"`{path}` is over {MAX_FILE_BYTES // 2**20} MiB; split it, or keep it out of the suite")


@dataclass(frozen=True)
class FolderStore:
    root: Path

    def names(self, folder: str) -> list[str]:
        # What git ignores is on neither side, so that a build folder cannot make the two differ.
        if found := self._known_to_git(folder):
            return found
        for parent, folders, files in os.walk(self.root / folder):
            folders[:] = [name for name in folders if name not in _NEVER_SOURCE]
            paths = (Path(parent, name) for name in (*folders, *files) if name != ".git")
            found += [path.relative_to(self.root).as_posix() for path in paths if path.is_symlink() or path.is_file()]
        return sorted(found)

    def submodules(self) -> Mapping[str, bytes]:
        is_clone = (self.root / ".git").exists()
        staged = submodules_in(git(self.root, "ls-files", "-zs")) if is_clone else {}
        checked_out = (path for path in staged if (self.root / path / ".git").exists())
        return staged | {path: git(self.root / path, "rev-parse", "HEAD").strip() for path in checked_out}

    def is_tracked(self, path: str) -> bool:
        is_clone = (self.root / ".git").exists()
        return is_clone and bool(git(self.root, "--literal-pathspecs", "ls-files", "--", path))

    def _known_to_git(self, folder: str) -> list[str]:
        if not (self.root / ".git").exists():
            return []
        listing = git(self.root, "--literal-pathspecs", "ls-files", "-zco", "--exclude-standard", "--", folder or ".")
        names = set(split_paths(listing)) - {folder}
        return sorted(name for name in names if os.path.isfile(self.root / name) or self.link(name) is not None)

    def link(self, path: str) -> str | None:
        return os.readlink(self.root / path) if os.path.islink(self.root / path) else None

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self.root / path)

    def load(self, paths: Sequence[str]) -> Iterator[File]:
        size = 0
        for path in paths:
            if (target := self.link(path)) is not None:
                yield File(path, os.fsencode(target), is_link=True)
                continue
            try:
                status = (self.root / path).stat()
                _check_size(path, status.st_size)
                data = (self.root / path).read_bytes()
            except OSError as error:
                raise ConfigError(f"cannot read `{path}`: {error.strerror}; check its permissions") from error
            size += len(data)
            contents = data if size <= _MAX_BYTES_IN_MEMORY else SpooledBytes(data)
            yield File(path, contents, executable=bool(status.st_mode & 0o100))
