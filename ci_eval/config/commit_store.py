"""A commit's files, as a checkout of it would give them."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ci_eval.config.git import GitError, git, split_paths
from ci_eval.config.tree import LFS_POINTER, File, FolderStore, submodules_in
from ci_eval.errors import CheckoutError

_LINK_MODE = b"120000"
_WHOLE_INDEX = ("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false", "core.symlinks=true")
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false")


@dataclass(frozen=True)
class CommitStore:
    """Checks files out into a scratch folder, from an index of its own, so that the commit's own attributes apply.

    `git archive` would drop what is marked `export-ignore`, and `git cat-file` would run no filter.
    """

    root: Path
    commit: str

    def names(self, folder: str) -> list[str]:
        return sorted(name for name in self._is_link if not folder or name.startswith(f"{folder}/"))

    def link(self, path: str) -> str | None:
        return os.fsdecode(next(self.load([path])).data) if self._is_link.get(path) else None

    def is_file(self, path: str) -> bool:
        return path in self._is_link

    def load(self, paths: Sequence[str]) -> Iterator[File]:
        listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        with tempfile.TemporaryDirectory() as folder:
            try:
                self._git(folder, "checkout-index", "-fz", "--stdin", stdin=listed)
            except CheckoutError:
                # The clone may name git-lfs where it is not installed, as in the action's container.
                self._git(folder, "checkout-index", "-fz", "--stdin", stdin=listed, settings=_WITHOUT_LFS)
            files = [self._from_lfs(file) for file in FolderStore(Path(folder)).load(paths)]
            if self._has_attributes:
                self._check_filters(
                    files, self._git(folder, "check-attr", "--cached", "-z", "--stdin", "filter", stdin=listed)
                )
        return iter(files)

    def is_tracked(self, path: str) -> bool:
        return True

    def submodules(self) -> dict[str, bytes]:
        return submodules_in(self._index)

    @cached_property
    def _index(self) -> bytes:
        # With no sizes, which a clone without blobs would have to fetch one by one.
        return self._git(self._scratch, "ls-files", "-zs")

    @cached_property
    def _is_link(self) -> dict[str, bool]:
        rows = self._index.split(b"\0")[:-1]
        entries = (row.partition(b"\t") for row in rows if not row.startswith(b"160000"))
        return {os.fsdecode(name): facts.startswith(_LINK_MODE) for facts, _, name in entries}

    @cached_property
    def _has_attributes(self) -> bool:
        return any(name.endswith(".gitattributes") for name in self._is_link)

    @cached_property
    def _git_folders(self) -> list[Path]:
        """That of this working tree, and the one that it shares with others."""
        found = git(self.root, "rev-parse", "--git-dir", "--git-common-dir")
        return [(self.root / os.fsdecode(line)).resolve() for line in found.splitlines()]

    @cached_property
    def _scratch(self) -> str:
        folder = tempfile.mkdtemp(prefix="ci-eval-index-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._git(folder, "read-tree", self.commit, scratch=folder)
        return folder

    def _git(
        self, folder: str, *arguments: str, stdin: bytes = b"", settings: Sequence[str] = (), scratch: str = ""
    ) -> bytes:
        env = {"GIT_DIR": str(self._git_folders[0]), "GIT_WORK_TREE": folder}
        env["GIT_INDEX_FILE"] = f"{scratch or self._scratch}/index"
        try:
            return git(Path(folder), *arguments, stdin=stdin, env=env, settings=(*_WHOLE_INDEX, *settings))
        except GitError as error:
            raise CheckoutError(
                f"the files of commit {self.commit[:7]} cannot be checked out: {error}; "
                "fetch that commit in full, and set up the filters that it needs"
            ) from error

    def _from_lfs(self, file: File) -> File:
        if pointer := LFS_POINTER.fullmatch(file.data):
            oid = pointer[1].decode()
            objects, name = FolderStore(self._git_folders[1] / "lfs/objects"), f"{oid[:2]}/{oid[2:4]}/{oid}"
            if objects.is_file(name):
                return replace(file, contents=next(objects.load([name])).contents)
        return file

    def _check_filters(self, files: Sequence[File], attributes: bytes) -> None:
        """Git skips a filter that is not set up, although the working tree may have been through it elsewhere."""
        for file, name in zip(files, split_paths(attributes)[2::3], strict=True):
            if name in ("unspecified", "unset", "set", "lfs"):
                continue
            working = FolderStore(self.root)
            if not working.is_file(file.path) or next(working.load([file.path])).data == file.data:
                continue
            is_set_up = any(
                git(self.root, "config", "--default=", f"filter.{name}.{key}").strip() for key in ("smudge", "process")
            )
            if not is_set_up and not git(
                self.root, "--literal-pathspecs", "diff", "--name-only", self.commit, "HEAD", "--", file.path
            ):
                raise CheckoutError(f"`{file.path}` needs the git filter `{name}`; set that up where ci-eval runs")
