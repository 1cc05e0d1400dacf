"""A pull request was opened or pushed to: compare its test merge with the true base."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from ci_eval.action.context import ActionContext
from ci_eval.action.publish import RUNNING, publish, publish_unverified, send_status, with_history, with_waiver
from ci_eval.github.clone import Commits
from ci_eval.github.pulls import DEPENDABOT, Pull
from ci_eval.report.comment import render_comment
from ci_eval.results import Verdict


class _Event(BaseModel):
    action: str = ""
    pull_request: Pull
    changes: dict[str, Any] = {}  # of `edited`


def handle(action: ActionContext) -> int:
    event = action.event(_Event)
    pull, is_retargeted = event.pull_request, "base" in event.changes
    if is_retargeted and not pull.is_fork:
        send_status(action, pull.head.sha, "pending", RUNNING)  # the verdict against the old base must not stand
    is_keyless = pull.is_fork or action.settings.actor == DEPENDABOT
    advice = (
        "Runs from forks and from Dependabot get no keys. Someone with write access can read the change and comment "
        f"`/ci-eval run {pull.head.sha}`."
    )
    result = action.measure(
        lambda: _commits(action, event),
        keyless_advice=advice if is_keyless else None,
        untrusted=pull.is_fork,
    )
    result = with_history(action, with_waiver(action, result, pull))
    code = action.conclude(result)
    text = render_comment(result.report)
    if pull.is_fork or (is_keyless and result.report.verdict is Verdict.UNMEASURED):
        action.log.announce("If this run may not post, the workflow `ci-eval bot` does so from the uploaded report.")
        publish_unverified(action, pull, result, text, with_status=not pull.is_fork)
    else:
        publish(action, pull, result, text)
    return code


def _commits(action: ActionContext, event: _Event) -> Commits:
    pull, checked_out = event.pull_request, action.clone.checked_out()
    sides = action.clone.sides_of_merge(checked_out, pull) if checked_out == action.settings.sha else None
    if sides and (event.action != "edited" or action.clone.is_on_tip(sides, pull)):
        return Commits(sides.base)
    return action.clone.test_merge(pull)
