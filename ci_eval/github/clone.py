"""The job's clone, and what it still needs from `origin`. Nothing is ever checked out."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_eval.config.git import GitError, credentials, git
from ci_eval.errors import CiEvalError, ConfigError
from ci_eval.github.pulls import Pull

_IDENTITY = {
    f"GIT_{role}_{fact}": value
    for role in ("AUTHOR", "COMMITTER")
    for fact, value in (("NAME", "ci-eval"), ("EMAIL", "ci-eval@users.noreply.github.com"))
}
# With a fixed date, every shard that makes the same merge gets the same commit.
_FIXED_DATE = {f"GIT_{role}_DATE": "2000-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")}
_TIMEOUT = 180


@dataclass(frozen=True)
class Commits:
    """What to compare. With no `head` it is the working tree."""

    base: str | None = None
    head: str | None = None


@dataclass(frozen=True)
class Clone:
    root: Path
    server_url: str
    token: str = field(repr=False)

    def git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> str:
        settings = {**_IDENTITY, **credentials(self.server_url, self.token), **(env or {})}
        return git(self.root, *arguments, stdin=stdin, env=settings, timeout=_TIMEOUT).decode(errors="replace").strip()

    def sibling(self, folder: Path) -> Clone:
        """An empty repository with the same `origin`."""
        other = replace(self, root=folder)
        other.git("init", "--quiet", "--template=")
        other.git("remote", "add", "origin", "--", self.git("remote", "get-url", "origin"))
        return other

    def checked_out(self) -> str:
        if not (self.root / ".git").exists():
            raise ConfigError("the workspace holds no git repository; run actions/checkout before this step")
        return self.git("rev-parse", "HEAD")

    def parents(self, commit: str) -> list[str]:
        """From the object itself, since a shallow clone's history shows none."""
        headers = self.git("cat-file", "commit", commit).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in headers.split("\n") if line.startswith("parent ")]

    def obtain(self, commit: str) -> str:
        try:
            self.git("cat-file", "-e", f"{commit}^{{commit}}")
        except GitError:
            self.fetch(commit)
        return commit

    def fetch(self, source: str, *, with_history: bool = False) -> str:
        depth = []
        if self.git("rev-parse", "--is-shallow-repository") == "true":
            depth = ["--unshallow" if with_history else "--depth=1"]
        try:
            self.git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *depth, "--", "origin", source)
        except GitError as error:
            raise CiEvalError(f"cannot fetch {source} ({error}); allow `contents: read`, and run again") from error
        return self.git("rev-parse", "FETCH_HEAD^{commit}")

    def sides_of_merge(self, merge: str, pull: Pull) -> Commits | None:
        """The base is the merge's first parent: the event's `base.sha` can lag, and would blame others' merges."""
        parents = self.parents(merge)
        return Commits(self.obtain(parents[0]), merge) if parents[1:] == [pull.head.sha] else None

    def is_on_tip(self, sides: Commits, pull: Pull) -> bool:
        """Just after a pull request is retargeted, GitHub's test merge may still be with the old base branch."""
        return sides.base == self.fetch(f"refs/heads/{pull.base.ref}")

    def test_merge(self, pull: Pull) -> Commits:
        """The pull request as it would be merged: GitHub's test merge, or our own if that is stale or missing."""
        with suppress(CiEvalError):
            sides = self.sides_of_merge(self.fetch(f"refs/pull/{pull.number}/merge"), pull)
            if sides and self.is_on_tip(sides, pull):
                return sides
        base = self.fetch(f"refs/heads/{pull.base.ref}", with_history=True)
        head = self.fetch(pull.head.sha, with_history=True)
        try:
            tree = self.git("merge-tree", "--write-tree", "--no-messages", base, head)
        except GitError as error:
            raise CiEvalError(f"the change conflicts with `{pull.base.ref}`; resolve that, and push") from error
        return Commits(base, self.git("commit-tree", "-p", base, "-p", head, "-m", "Test merge", tree, env=_FIXED_DATE))

    def branch_point(self, branch: str, commit: str) -> str:
        tip = self.fetch(f"refs/heads/{branch}", with_history=True)
        try:
            return self.git("merge-base", tip, commit)
        except GitError as error:
            raise CiEvalError(f"this commit shares no history with `{branch}`, so it has no base") from error
