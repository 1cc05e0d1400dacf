"""The seam between the suites and the kinds of source."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Protocol

from pydantic import AfterValidator

from ci_eval.cache import Cache
from ci_eval.config.section import Options
from ci_eval.config.tree import File, Tree


def _inner_path(text: str) -> str:
    path = posixpath.normpath(text)
    if path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(f"{text!r:.80} leaves the source; give a path relative to its root")
    return "" if path == "." else path


def _revision(text: str) -> str:
    if not re.fullmatch(r"\w[\w./+@-]{0,199}", text, re.ASCII) or ".." in text:
        raise ValueError(f"{text!r:.80} is not a revision; give a full commit hash, a tag or a branch")
    return text


InnerPath = Annotated[str, AfterValidator(_inner_path)]
Revision = Annotated[str, AfterValidator(_revision)]


@dataclass(frozen=True)
class Access:
    cache: Cache
    environ: Mapping[str, str] = field(repr=False)
    # Only what anyone could read: with no credential of the host's, and nothing from the cache that took one.
    is_anonymous: bool


class SourceOptions(Options):
    """The keys that every type of source has. A source may have 100,000 files and 512 MiB."""

    src_path: InnerPath | None = None
    """The folder or file with the code to measure, from the source's root. By default, the folders that the tests
    use."""
    exclude_paths: tuple[InnerPath, ...] = ()
    """Files and folders, from the source's root, that get no holes."""

    def link(self, path: str, tree: Tree, environ: Mapping[str, str]) -> str:
        """A file's page on GitHub, with no host. Empty if it has none."""
        return ""


class Origin(Protocol):
    @property
    def label(self) -> str:
        """The name in case ids, reports and filters."""

    @property
    def src_path(self) -> str | None: ...

    @property
    def exclude_paths(self) -> tuple[str, ...]: ...

    def names(self, environ: Mapping[str, str]) -> Sequence[str]:
        """What `allow` may call it. Empty if it is part of the repository under test."""

    def fetch(self, tree: Tree, access: Access) -> Iterable[File]:
        """The files as found; the caller checks their paths, links and sizes."""
