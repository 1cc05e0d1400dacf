"""A revision of any git repository. Only objects are read: with no checkout, no hook or filter runs."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.git import SOURCE_TOKEN, WORKFLOW_TOKEN, GitError, credentials, git, resolve_commit
from ci_eval.config.tree import File, FolderStore, Tree
from ci_eval.errors import CheckoutError, ConfigError, Outage, SetupError
from ci_eval.masking import without_logins
from ci_eval.sources.base import Access, Revision, SourceOptions
from ci_eval.sources.kept import cached_archive, revision_key
from ci_eval.sources.limits import Allowance

_REMOTE = re.compile(r"(?:https?|ssh|git)://[\w\[]\S*|\w[\w.-]*@\w[\w.-]*:[\w/~]\S*")
_IS_GONE = re.compile(
    r"not found|does not appear to be a git repository|is not a commit|error: 4(04|10)", re.IGNORECASE
)
# This binds redirects and `insteadOf` too. `ext` would run a command, and `file` would read the host's disk.
_GUARD = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git"}
# No key of ssh, helper of git or .netrc.
_ANONYMOUS = {
    "GIT_ALLOW_PROTOCOL": "https:http:git",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ASKPASS": "",
    "NETRC": os.devnull,
    "HOME": "/nonexistent",
}


def github_server(environ: Mapping[str, str]) -> str:
    return (environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def _url(text: str) -> str:
    is_path = ":" not in text.removeprefix("file://") and not text.startswith("-")
    if not text or not text.isprintable() or not (is_path or _REMOTE.fullmatch(text)):
        raise ValueError("is not a URL that is allowed; give an https, ssh or git URL, or a path in this repository")
    return text


class GitSource(SourceOptions):
    """A commit's files, without submodules or Git LFS contents. It is fetched with the machine's own git
    credentials."""

    type: Literal["git"]
    url: Annotated[str, AfterValidator(_url)]
    """An https, http, ssh or git URL, or the path of a clone inside this repository (`.` is this one)."""
    revision: Revision = "HEAD"
    """A full commit hash, or a tag or branch, which is fetched again each day. For `.` or a submodule, `HEAD` is the
    base's."""

    @property
    def label(self) -> str:
        last = re.split(r"[/:]", without_logins(self.url).rstrip("/"))[-1]
        return last.removesuffix(".git") or "git"

    def names(self, environ: Mapping[str, str]) -> list[str]:
        if self.url.removeprefix("file://").rstrip("/") == ".":
            return []
        url = without_logins(self.url)
        return [url.removeprefix(f"{github_server(environ)}/").removesuffix(".git"), url]

    def fetch(self, tree: Tree, access: Access) -> list[File]:
        if _REMOTE.fullmatch(self.url):
            return self._fetch_remote(self.url, SOURCE_TOKEN, access)
        clone = self._clone_inside(tree)
        # A workflow may have cloned a private repository beside its own, and only the origin can tell.
        if access.is_anonymous and clone != _root_of(tree):
            if not (origin := _origin_of(clone)):
                raise SetupError(f"`{self.url}` has no origin that could show it to be public")
            return self._fetch_remote(without_logins(origin), WORKFLOW_TOKEN, access)
        revision = self._pinned(clone, tree)
        try:
            commit = resolve_commit(clone, revision)
        except GitError:
            # A workflow's clone has only its newest commit. The clone itself is left as it is.
            if not (origin := _origin_of(clone)):
                raise
            pinned = self.model_copy(update={"revision": revision})
            return pinned._fetch_remote(origin, WORKFLOW_TOKEN, replace(access, is_anonymous=False))
        return list(self._read(clone, commit))

    def _pinned(self, clone: Path, tree: Tree) -> str:
        """What is checked out is the change's, so a commit's `HEAD` is that commit, or what it pins a submodule to."""
        if self.revision != "HEAD" or not isinstance(tree.store, CommitStore):
            return self.revision
        if clone == (root := _root_of(tree)):
            return tree.store.commit
        return tree.store.submodules().get(clone.relative_to(root).as_posix(), b"HEAD").decode()

    def _fetch_remote(self, url: str, token_name: str, access: Access) -> list[File]:
        server, token = github_server(access.environ), access.environ.get(token_name, "")
        env = _ANONYMOUS if access.is_anonymous else _GUARD | credentials(server, token)
        key = ("git", url, revision_key(self.revision))
        return cached_archive(self.label, access, key, lambda: self._download(url, env))

    def _clone_inside(self, tree: Tree) -> Path:
        root = _root_of(tree)
        path = self.url.removeprefix("file://")
        if os.path.isabs(path):
            path = os.path.relpath(os.path.realpath(path), root / tree.folder)
        clone = root / Tree.of_folder(root, tree.folder).locate(path)
        # A change can commit a bare repository, whose settings could point anywhere, but never a `.git`.
        if not (clone / ".git").exists():
            if clone.relative_to(root).as_posix() in tree.store.submodules():
                raise CheckoutError(f"the submodule `{self.url}` is not checked out; check it out at that path")
            raise ConfigError(f"`{self.url}` is not the top of a git clone; for a plain folder use `type: local`")
        return clone

    def _download(self, url: str, env: Mapping[str, str]) -> bytes:
        from ci_eval.sources.archive import pack

        with tempfile.TemporaryDirectory(prefix="ci-eval-git-") as name:
            folder = Path(name)
            git(folder, "init", "--quiet", "--bare", "--template=")
            try:
                return pack(self._read(folder, self._fetch_commit(folder, url, env)))
            except GitError as error:
                message = f"cannot fetch {self.revision} of {url}; check `url` and `revision`, "
                message += f"and for a private repository on GitHub set {SOURCE_TOKEN}. {error}"
                raise (SetupError if _IS_GONE.search(str(error)) else Outage)(without_logins(message)) from None

    def _fetch_commit(self, folder: Path, url: str, env: Mapping[str, str]) -> str:
        fetch = ("fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc")
        try:
            git(folder, *fetch, "--depth=1", "--", url, self.revision, env=env)
            return resolve_commit(folder, "FETCH_HEAD")
        except GitError:
            # A short hash needs the history, and so does a server that cannot serve a single commit.
            refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default")
            git(folder, *fetch, "--", url, *refs, env=env)
            return resolve_commit(folder, "refs/default" if self.revision == "HEAD" else self.revision)

    def _read(self, clone: Path, commit: str) -> Iterator[File]:
        allowance = Allowance(self.label)
        for row in git(clone, "ls-tree", "-rzl", "--full-tree", commit).split(b"\0")[:-1]:
            facts, _, path = row.partition(b"\t")
            size = facts.split()[-1]
            allowance.take(os.fsdecode(path), int(size) if size.isdigit() else 0)
        return Tree(CommitStore(clone, commit)).walk("")


def _root_of(tree: Tree) -> Path:
    assert isinstance(tree.store, FolderStore | CommitStore)
    return tree.store.root.resolve()


def _origin_of(clone: Path) -> str | None:
    origin = git(clone, "config", "--default=", "remote.origin.url").decode(errors="replace").strip()
    return origin if _REMOTE.fullmatch(origin) else None
