"""A source's files, checked once for every type: no path or link leads outside, and the size is bounded."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ci_eval.cache import digest
from ci_eval.config.section import suggest
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError, SetupError
from ci_eval.sources.base import Origin
from ci_eval.sources.layout import guess_src_path
from ci_eval.sources.limits import Allowance


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    name: str
    files: tuple[File, ...] = field(repr=False)  # sorted by path
    src_path: str  # "" is the root
    exclude_paths: tuple[str, ...]
    digest: str  # of the files alone
    notes: tuple[str, ...] = ()  # sentences for the report

    def includes(self, path: str) -> bool:
        """Whether a path lies under `src_path` and under none of `exclude_paths`."""
        return _is_under(path, self.src_path) and not any(_is_under(path, each) for each in self.exclude_paths)


def make_snapshot(source: Origin, found: Iterable[File]) -> Snapshot:
    name = source.label
    files = _checked(name, found)
    inside = Tree(_MemoryStore(files))
    escaping = [path for path, file in files.items() if file.is_link and not _stays_in(inside, path)]
    for path in escaping:
        del files[path]
    if not files:
        raise SetupError(f"{name} has no files; check the source")
    src_path = guess_src_path(name, list(files)) if source.src_path is None else inside.locate(source.src_path)
    if not any(_is_under(path, src_path) for path in files):
        folders = sorted({posixpath.dirname(path) for path in files} - {""}, key=lambda path: (path.count("/"), path))
        raise ConfigError(f"`src_path` is `{src_path}`, which {name} does not have; {suggest(src_path, folders[:30])}")
    return Snapshot(
        name=name,
        files=tuple(files.values()),
        src_path=src_path,
        exclude_paths=source.exclude_paths,
        digest=digest([(file.path, file.data, file.executable, file.is_link) for file in files.values()]),
        notes=(f"{name}: left out links that lead outside it: {', '.join(escaping[:5])}.",) if escaping else (),
    )


def _checked(name: str, found: Iterable[File]) -> dict[str, File]:
    allowance = Allowance(name)
    files = {}
    for file in found:
        allowance.take(file.path, len(file.data))
        parts = file.path.split("/")
        if "\0" in file.path or {"", ".", ".."} & set(parts):
            raise SetupError(f"{name} has an entry, {file.path!r:.200}, that leaves the repository; use another source")
        if ".git" not in (part.lower() for part in parts):
            files[file.path] = file
    # Written to disk, such an entry would go wherever the link above it points.
    for path in files:
        parent = path
        while parent := parent.rpartition("/")[0]:
            if parent in files:
                raise SetupError(f"{name} has {path!r:.200} below a link or a file; use another source")
    return dict(sorted(files.items()))


def _is_under(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def _stays_in(tree: Tree, link: str) -> bool:
    target = tree.store.link(link)
    try:
        tree.locate(link)
    except ConfigError:
        return False
    return bool(target) and "\0" not in str(target)


@dataclass(frozen=True)
class _MemoryStore:
    files: Mapping[str, File]

    def names(self, folder: str) -> list[str]:
        return [path for path in self.files if _is_under(path, folder)]

    def link(self, path: str) -> str | None:
        file = self.files.get(path)
        return file.data.decode(errors="surrogateescape") if file and file.is_link else None

    def is_file(self, path: str) -> bool:
        return path in self.files

    def load(self, paths: Sequence[str]) -> Iterator[File]:
        return (self.files[path] for path in paths)

    def is_tracked(self, path: str) -> bool:
        return True

    def submodules(self) -> dict[str, bytes]:
        return {}
