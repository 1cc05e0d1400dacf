"""The commit status that users require, and the waiver beside it.

A waiver is itself a status. Only write access can set one, and it belongs to one commit, so it lapses on a push.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from ci_eval.github.client import GitHubClient
from ci_eval.report.escape import one_line
from ci_eval.results import Waiver

State = Literal["success", "failure", "error", "pending"]

MAX_DESCRIPTION = 140
_MAX_STATUSES = 3000
_WAIVER = re.compile(r"#(\d+)( into \S+)? by (\S+): (.*)")


@dataclass(frozen=True)
class Status:
    state: str
    description: str


class Statuses:
    def __init__(self, client: GitHubClient, config: str) -> None:
        self._client = client
        self.context = f"ci-eval/{config}"
        self._waiver_context = f"{self.context} (accepted)"

    def set(self, commit: str, state: State, description: str, url: str) -> None:
        self._create(commit, self.context, state, description, url)

    def latest(self, commit: str) -> Status | None:
        return next(iter(self._list(commit, self.context)), None)

    def waive(self, number: int, target: str, waiver: Waiver, url: str) -> None:
        """`target` is as `ActionContext.target` gives it, so that a waiver lapses when the base branch changes."""
        text = f"#{number}{target} by {waiver.by}: {waiver.reason}"
        self._create(waiver.head, self._waiver_context, "success", text, url)

    def waiver(self, number: int, target: str, head: str) -> Waiver | None:
        for status in self._list(head, self._waiver_context):
            match = _WAIVER.fullmatch(status.description)
            if match and status.state == "success" and (int(match[1]), match[2] or "") == (number, target):
                return Waiver(by=match[3], reason=match[4], head=head)
        return None

    def _create(self, commit: str, context: str, state: State, description: str, url: str) -> None:
        # GitHub refuses a description that has characters of four bytes, such as most emoji.
        text = one_line(re.sub("[\U00010000-\U0010ffff]", "\ufffd", description), MAX_DESCRIPTION)
        self._client.call(lambda: self._client.repository.get_commit(commit).create_status(state, url, text, context))

    def _list(self, commit: str, context: str) -> list[Status]:
        """Newest first."""
        from github.CommitStatus import CommitStatus
        from github.PaginatedList import PaginatedList

        def fetch() -> list[Status]:
            # `Commit.get_statuses` takes a legacy route, which GitHub's description of its API no longer has.
            url = f"{self._client.repository.url}/commits/{commit}/statuses"
            statuses = islice(PaginatedList(CommitStatus, self._client.github.requester, url, None), _MAX_STATUSES)
            return [Status(each.state, each.description or "") for each in statuses if each.context == context]

        return self._client.call(fetch)
