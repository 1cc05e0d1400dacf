"""Past commits that touched code and tests, each undone on today's files, so that one set-up serves them all."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ci_eval.config.git import GitError, git, split_paths
from ci_eval.suites.agent.faults import Fault

_COMMITS = 500
_MOST_FILES = 5
_FEWEST_WORDS = 3
_TRAILER = re.compile(r"^[\w-]+-by:.*\n?", re.IGNORECASE | re.MULTILINE)


def undone_commits(
    clone: Path,
    revision: str,
    folder: str,
    contents: Mapping[str, bytes],
    is_code: Callable[[str], bool],
    is_test: Callable[[str, bytes], bool],
) -> Iterator[Fault]:
    """The newest first. `contents` are today's files of `folder`, which is the project's place in the clone."""
    try:
        listed = git(
            clone, "rev-list", "--no-merges", "--min-parents=1", f"-n{_COMMITS}", revision, "--", folder or "."
        )
    except GitError:
        return  # nothing is committed
    for commit in listed.decode().split():
        within = [f"--relative={folder}/"] if folder else []
        fields = split_paths(git(clone, "diff-tree", "-r", "-z", "--no-commit-id", "--no-renames", *within, commit))
        blobs = {path: facts.split()[2:4] for facts, path in zip(fields[::2], fields[1::2], strict=True)}
        code = [path for path in blobs if is_code(path)]
        if not 0 < len(code) <= _MOST_FILES or not any(is_test(path, contents.get(path, b"")) for path in blobs):
            continue
        text = git(clone, "log", "-1", "--no-show-signature", "--format=%B", commit).decode(errors="replace")
        if len((message := _TRAILER.sub("", text).strip()).split()) < _FEWEST_WORDS:
            continue
        with suppress(GitError):  # later commits changed the same lines
            changes = {path: _undone(clone, contents.get(path), *blobs[path]) for path in code}
            if any(data != contents.get(path) for path, data in changes.items()):
                request = f"Make the change that this commit message describes.\n\n{message}"
                yield Fault(kind="commit", name=commit[:12], changes=changes, request=request)


def _undone(clone: Path, today: bytes | None, old: str, new: str) -> bytes | None:
    before, after = (git(clone, "cat-file", "blob", blob) if blob.strip("0") else None for blob in (old, new))
    if today == after:
        return before
    if today is None or before is None or after is None:
        raise GitError("the file has since been added, changed or removed")
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("today", "after", "before")]
        for path, data in zip(paths, (today, after, before), strict=True):
            path.write_bytes(data)
        return git(Path(scratch), "merge-file", "--stdout", *map(os.fspath, paths))
