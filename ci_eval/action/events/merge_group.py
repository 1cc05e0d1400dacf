"""A pull request reached the merge queue: compare the queue's commit with the one before it."""

from __future__ import annotations

import re

from pydantic import BaseModel

from ci_eval.action.context import ActionContext
from ci_eval.action.publish import set_status, with_waiver
from ci_eval.github.clone import Commits
from ci_eval.github.pulls import Sha, get_pull


class _Group(BaseModel):
    base_sha: Sha
    head_sha: Sha
    head_ref: str


class _Event(BaseModel):
    merge_group: _Group


def handle(action: ActionContext) -> int:
    group = action.event(_Event).merge_group

    def commits() -> Commits:
        head = None if action.clone.checked_out() == group.head_sha else action.clone.obtain(group.head_sha)
        return Commits(action.clone.obtain(group.base_sha), head)

    result = action.measure(commits)
    # The event names its pull request only in the branch. A push would have taken that request out of the queue.
    if result.exit_code and (queued := re.search(r"/pr-(\d+)-[0-9a-f]+$", group.head_ref)):
        with action.log.trying("look for a waiver"):
            result = with_waiver(action, result, get_pull(action.client, int(queued[1])))
    code = action.conclude(result)
    set_status(action, group.head_sha, result)
    return code
