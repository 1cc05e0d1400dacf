"""Keeps one comment for each purpose on a pull request, found by its first line and its author."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import quote

from ci_eval.github.client import GitHubClient, GitHubError

if TYPE_CHECKING:
    from github.IssueComment import IssueComment

_ACTIONS_BOT = "github-actions[bot]"
_MAX_COMMENTS = 10_000


@dataclass(frozen=True)
class Posted:
    """A comment's text, and the commit and start of the run that it speaks for."""

    text: str
    head: str = ""
    started: int = 0  # milliseconds since the epoch


class StickyComment:
    def __init__(self, client: GitHubClient, number: int, purpose: str) -> None:
        self._client = client
        self._number = number
        # `--` would end an HTML comment.
        self._marker = f"<!-- ci-eval:{quote(purpose).replace('--', '-%2D')} "

    def read(self) -> Posted | None:
        return next((self._parse(comment) for comment in self._client.call(self._find)), None)

    def update(self, revise: Callable[[Posted | None], Posted | None]) -> None:
        """`revise` gets what stands there now, and gives what should, or None to leave it."""

        def attempt() -> None:
            # A create that was answered with an error may have been stored, so every attempt looks first.
            found = self._find()
            new = revise(self._parse(found[0]) if found else None)
            if new is None:
                return
            body = f"{self._marker}head={new.head} started={new.started} -->\n{new.text}"
            if found:
                found[0].edit(body)
            else:
                self._client.repository.get_issue(self._number).create_comment(body)
                found = self._find()
            for twin in found[1:]:  # from another run at the same moment, or a create that was stored late
                twin.delete()

        self._client.call(attempt)

    def _find(self) -> list[IssueComment]:
        comments = islice(self._client.repository.get_issue(self._number).get_comments(), _MAX_COMMENTS)
        return [
            comment
            for comment in comments
            if (comment.body or "").startswith(self._marker)
            and comment.user
            and (comment.user.login == _ACTIONS_BOT or comment.user.login == self._own_login)
        ]

    @cached_property
    def _own_login(self) -> str:
        """A person's token answers on REST, and an app's only on GraphQL."""
        github = self._client.github
        for ask in (
            lambda: github.get_user().login,
            lambda: github.requester.graphql_query("query { viewer { login } }", {})[1]["data"]["viewer"]["login"],
        ):
            try:
                return str(self._client.call(ask))
            except GitHubError as error:
                if not error.is_refusal:
                    raise
        return _ACTIONS_BOT

    def _parse(self, comment: IssueComment) -> Posted:
        first, _, text = comment.body.partition("\n")
        facts = re.search(r"head=(\w*) started=(\d{1,18})", first)
        return Posted(text, facts[1], int(facts[2])) if facts else Posted(text)
