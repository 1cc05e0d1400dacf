"""A push, or a run started by hand. On the default branch it warms the cache and adds to the history."""

from __future__ import annotations

from pydantic import BaseModel

from ci_eval.action.context import ActionContext
from ci_eval.action.publish import set_status, with_history
from ci_eval.action.record import record
from ci_eval.cache import Cache
from ci_eval.github.clone import Commits
from ci_eval.github.data_branch import BRANCH
from ci_eval.github.pulls import DEPENDABOT

# The workflow carries the cache from run to run, so without this it would only grow.
_UNUSED_DAYS = 30


class _Repository(BaseModel):
    default_branch: str


class _Event(BaseModel):
    repository: _Repository
    deleted: bool = False


def handle(action: ActionContext) -> int:
    event, settings = action.event(_Event), action.settings
    default = event.repository.default_branch
    if event.deleted:
        return action.decline("This push deletes a branch or tag.")
    if settings.ref == f"refs/heads/{BRANCH}":
        return action.decline("This branch only holds the history.")
    if settings.ref == f"refs/heads/{default}":
        result = record(action, action.measure(Commits), fresh=False)
        if not result.exit_code and not settings.reports:
            with action.log.trying("prune the cache"):
                Cache(settings.cache).prune(_UNUSED_DAYS)
    else:
        # Not the push's `before`: this commit may head a pull request, whose status must cover all its changes.
        advice = "Dependabot's runs get no keys; open a pull request." if settings.actor == DEPENDABOT else None
        result = action.measure(
            lambda: Commits(action.clone.branch_point(default, settings.sha)), keyless_advice=advice
        )
    result = with_history(action, result)
    code = action.conclude(result)
    set_status(action, settings.sha, result)
    return code
