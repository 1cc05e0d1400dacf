"""A folder of the repository under test."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal
from urllib.parse import quote

from pydantic import Field

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.tree import File, Tree
from ci_eval.errors import ConfigError
from ci_eval.sources.base import Access, SourceOptions


class LocalSource(SourceOptions):
    """A folder of this repository."""

    type: Literal["local"]
    path: str = Field(min_length=1)
    """The project's folder, relative to the config. What git ignores is left out."""

    @property
    def label(self) -> str:
        return self.path

    def link(self, path: str, tree: Tree, environ: Mapping[str, str]) -> str:
        commit = tree.store.commit if isinstance(tree.store, CommitStore) else environ.get("GITHUB_SHA")
        # From a pull request's page, `..` is its repository.
        repository = f"/{environ['GITHUB_REPOSITORY']}" if environ.get("GITHUB_REPOSITORY") else ".."
        return (
            quote(f"{repository}/blob/{commit}/{posixpath.join(tree.locate(self.path), path)}", errors="replace")
            if commit
            else ""
        )

    def names(self, environ: Mapping[str, str]) -> list[str]:
        return []

    def fetch(self, tree: Tree, access: Access) -> Iterator[File]:
        root = tree.locate(self.path)
        is_empty = True
        for file in tree.walk(self.path):
            is_empty = False
            yield self._in_place_of_link(tree, root, file) if file.is_link else file
        if is_empty:
            raise ConfigError(
                f"there are no files in `{root or self.path}`; `path` is a folder, relative to the config"
            )

    def _in_place_of_link(self, tree: Tree, root: str, link: File) -> File:
        """A link to a file elsewhere in the same repository, as a monorepo's licence often is, becomes that file."""
        with suppress(ConfigError):
            target = tree.locate(posixpath.join(self.path, link.path))
            if root and not target.startswith(f"{root}/") and tree.store.is_file(target):
                found = next(tree.store.load([target]))
                return File(link.path, found.data, found.executable)
        return link
