"""A revision of a repository on GitHub: from its archive, or through git if it is private."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import AfterValidator

from ci_eval.config.git import SOURCE_TOKEN
from ci_eval.config.tree import File, Tree
from ci_eval.download import NotFound, download
from ci_eval.errors import SetupError
from ci_eval.sources.base import Access, Revision, SourceOptions
from ci_eval.sources.git import GitSource, github_server
from ci_eval.sources.kept import cached_archive, revision_key


def _segment(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,100}", text, re.ASCII) or not text.strip("."):
        raise ValueError(f"{text!r:.80} is not a name on GitHub; give `owner` and `name` apart, with no slash")
    return text


class GitHubSource(SourceOptions):
    """A revision's archive from `GITHUB_SERVER_URL`, or from GitHub itself. A private one needs
    `CI_EVAL_SOURCE_TOKEN`."""

    type: Literal["github"]
    owner: Annotated[str, AfterValidator(_segment)]
    """The account."""
    name: Annotated[str, AfterValidator(_segment)]
    """The repository."""
    revision: Revision
    """A full commit hash, or a tag or branch, which is fetched again each day."""

    @property
    def label(self) -> str:
        return f"{self.owner}/{self.name}"

    def link(self, path: str, tree: Tree, environ: Mapping[str, str]) -> str:
        return quote(f"/{self.label}/blob/{self.revision}/{path}")

    def names(self, environ: Mapping[str, str]) -> list[str]:
        return [self.label]

    def fetch(self, tree: Tree, access: Access) -> list[File]:
        server = github_server(access.environ)
        url = f"{server}/{self.label}/archive/{self.revision}.zip"
        key = ("github", server, self.label, revision_key(self.revision))
        try:
            return cached_archive(self.label, access, key, lambda: download(url).data)
        except NotFound as error:
            if access.is_anonymous:
                raise
            if not access.environ.get(SOURCE_TOKEN):
                fix = f"if the repository is private, set {SOURCE_TOKEN} to a token that can read it"
                raise SetupError(f"{error}; check the names and the revision, and {fix}") from error
        private = GitSource(type="git", url=f"{server}/{self.label}.git", revision=self.revision)
        return private.fetch(tree, access)
