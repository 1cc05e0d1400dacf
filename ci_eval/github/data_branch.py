"""Files on a branch of their own, which many runs may update at once."""

from __future__ import annotations

import random
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.git import GitError
from ci_eval.config.tree import Tree
from ci_eval.errors import CiEvalError
from ci_eval.github.clone import Clone

BRANCH = "ci-eval-data"
_REF = f"refs/heads/{BRANCH}"
# Some run wins each race, so this many can write at the same moment.
_ATTEMPTS = 10


def read_file(clone: Clone, path: str) -> bytes | None:
    with _scratch(clone) as scratch:
        return _read(scratch, _fetch_tip(scratch), path)


def update_files(clone: Clone, path: str, revise: Callable[[bytes | None], Mapping[str, bytes]], message: str) -> None:
    """`revise` turns the file at `path` into the files to commit. It runs again whenever another run was quicker."""
    with _scratch(clone) as scratch:
        tip = _fetch_tip(scratch)
        for attempt in range(_ATTEMPTS):
            commit = _commit(scratch, tip, revise(_read(scratch, tip, path)), message)
            try:
                scratch.git("push", "--quiet", "origin", f"{commit}:{_REF}")  # never forced, so nothing is lost
                return
            except GitError as error:
                time.sleep(random.uniform(0, 0.2 * (attempt + 1)))
                previous, tip = tip, _fetch_tip(scratch)
                if tip == previous:
                    raise CiEvalError(f"cannot push to `{BRANCH}` ({error}); allow `contents: write`") from error
    raise CiEvalError(f"other runs pushed to `{BRANCH}` first, {_ATTEMPTS} times in a row; run again")


@contextmanager
def _scratch(clone: Clone) -> Iterator[Clone]:
    # Apart from the workspace, whose index and depth are for later steps to rely on.
    with tempfile.TemporaryDirectory(prefix="ci-eval-data-") as folder:
        yield clone.sibling(Path(folder))


def _fetch_tip(scratch: Clone) -> str | None:
    if not scratch.git("ls-remote", "origin", _REF):
        return None
    scratch.git("fetch", "--quiet", "--no-tags", "--depth=1", "origin", _REF)
    return scratch.git("rev-parse", "FETCH_HEAD")


def _read(scratch: Clone, tip: str | None, path: str) -> bytes | None:
    tree = Tree(CommitStore(scratch.root, tip)) if tip else None
    return tree.read(path) if tree and tree.exists(path) else None


def _commit(scratch: Clone, tip: str | None, files: Mapping[str, bytes], message: str) -> str:
    scratch.git("read-tree", tip or "--empty")
    for path, data in files.items():
        blob = scratch.git("hash-object", "-w", "--stdin", stdin=data)
        scratch.git("update-index", "--add", "--cacheinfo", "100644", blob, path)
    return scratch.git("commit-tree", *(["-p", tip] if tip else []), "-m", message, scratch.git("write-tree"))
