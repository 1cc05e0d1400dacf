"""The working tree, as the change's side of a comparison."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.git import git, split_paths
from ci_eval.config.tree import File, FolderStore
from ci_eval.errors import ConfigError


@dataclass(frozen=True)
class WorkingStore(FolderStore):
    """It refuses a file that no commit can hold: every base would lack it, and every change would pass as the repair.

    What a sparse checkout leaves out is not deleted, so it comes from the commit.
    """

    _read: set[str] = field(default_factory=set, compare=False)

    def names(self, folder: str) -> list[str]:
        names = super().names(folder)
        if names:
            self._check(names[0])
        return sorted({*names, *(name for name in self._left_out if not folder or name.startswith(f"{folder}/"))})

    def link(self, path: str) -> str | None:
        return self._commit.link(path) if path in self._left_out else super().link(path)

    def is_file(self, path: str) -> bool:
        if exists := super().is_file(path):
            self._check(path)
        return exists or path in self._left_out

    def load(self, paths: Sequence[str]) -> Iterator[File]:
        self._read.update(paths)
        absent = [path for path in paths if path in self._left_out]
        committed = {file.path: file for file in self._commit.load(absent)} if absent else {}
        present = super().load([path for path in paths if path not in committed])
        for path in paths:
            yield committed.get(path) or next(present)

    def uncommitted(self) -> list[str]:
        """The files read so far that differ from the commit that is checked out, and any that were deleted."""
        rows = split_paths(
            git(self.root, "--no-optional-locks", "status", "--porcelain", "-z", "-uall", "--no-renames")
        )
        return sorted(row[3:] for row in rows if row[3:] in self._read or "D" in row[:2])

    @cached_property
    def _held(self) -> dict[str, str]:
        """The state of each file that git tracks or could track."""
        return {row[2:]: row[0] for row in split_paths(git(self.root, "ls-files", "-ztco", "--exclude-standard"))}

    @cached_property
    def _left_out(self) -> frozenset[str]:
        skipped = (name for name, state in self._held.items() if state == "S")
        return frozenset(
            name for name in skipped if not os.path.lexists(self.root / name) and self._commit.is_file(name)
        )

    @cached_property
    def _commit(self) -> CommitStore:
        return CommitStore(self.root, "HEAD")

    def _check(self, path: str) -> None:
        if path not in self._held:
            raise ConfigError(
                f"`{path}` is ignored by git or lies in another repository, so the base has no copy to compare with; "
                "commit it here, or for a repository use a source of `type: git`"
            )
