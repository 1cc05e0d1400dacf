"""`/ci-eval run` and `/ci-eval accept`. This event has keys and a writable token, whoever caused it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ci_eval.action import publish
from ci_eval.action.context import ActionContext, ActionResult
from ci_eval.errors import CiEvalError
from ci_eval.github.comments import Posted, StickyComment
from ci_eval.github.pulls import Account, Pull, can_write, get_pull
from ci_eval.report.comment import add_waiver, render_comment
from ci_eval.report.escape import markdown_prose, one_line
from ci_eval.results import Verdict, Waiver

_COMMAND = re.compile(r"\s*/ci-eval(?:\s+(.*))?", re.DOTALL)
_SHORTEST_COMMIT = 7
_MAX_REASON = 300


class _Comment(BaseModel):
    id: int
    body: str
    user: Account
    html_url: str


class _Issue(BaseModel):
    number: int
    pull_request: dict[str, Any] | None = None


class _Event(BaseModel):
    action: str
    issue: _Issue
    comment: _Comment


class _Refusal(CiEvalError):
    pass


def handle(action: ActionContext) -> int:
    event = action.event(_Event)
    command = _COMMAND.fullmatch(event.comment.body)
    # Anyone with write access can edit another's comment, and bots quote what strangers write.
    if not command or event.action != "created" or event.issue.pull_request is None or event.comment.user.type == "Bot":
        return action.decline("This is not a new command on a pull request.")
    verb, *words = (command[1] or "").split() or [""]
    try:
        if not can_write(action.client, event.comment.user.login):
            raise _Refusal("only people with write access to this repository can give commands")
        pull = get_pull(action.client, event.issue.number)
        reason = _check(verb, words, pull)
        return _run(action, pull) if verb == "run" else _accept(action, pull, event.comment, reason)
    except CiEvalError as error:
        return _refuse(action, event, error)


def _check(verb: str, words: list[str], pull: Pull) -> str:
    """The words that remain beside the commit."""
    head = pull.head.sha
    usage = {"run": f"`/ci-eval run {head}`", "accept": f"`/ci-eval accept {head} <reason>`"}
    if verb not in usage:
        raise _Refusal(f"the commands are {' and '.join(usage.values())}")
    if pull.state != "open":
        raise _Refusal("this pull request is closed")
    # A stranger can prepare two commits that begin alike, and push the second once the first has been read.
    shortest = len(head) if pull.is_fork else _SHORTEST_COMMIT
    bare = [word.strip("`.,:").lower() for word in words]
    named = next((index for index, word in enumerate(bare) if len(word) >= shortest and head.startswith(word)), None)
    if named is None:
        in_full = " in full" if pull.is_fork else ""
        raise _Refusal(f"name the head commit{in_full}. Once you have read it, comment {usage[verb]}")
    reason = one_line(" ".join(words[:named] + words[named + 1 :]), _MAX_REASON)
    if verb == "accept" and reason in ("", "<reason>"):
        raise _Refusal(f"say why, as in {usage[verb]}")
    return reason


def _run(action: ActionContext, pull: Pull) -> int:
    publish.send_status(action, pull.head.sha, "pending", publish.RUNNING)
    # The workspace stays the default branch's: the change is read from git's objects, as data.
    result = action.measure(lambda: action.clone.test_merge(pull), untrusted=pull.is_fork or pull.is_dependabots)
    result = publish.with_history(action, publish.with_waiver(action, result, pull))
    code = action.conclude(result)
    publish.publish(action, pull, result, render_comment(result.report))
    return code


def _accept(action: ActionContext, pull: Pull, comment: _Comment, reason: str) -> int:
    latest = action.statuses.latest(pull.head.sha)
    if latest is None or latest.description == publish.RUNNING:
        raise _Refusal(
            f"`{action.statuses.context}` has no verdict on this commit yet; accept it once you have read one"
        )
    if latest.state == "success":
        return action.decline(f"`{action.statuses.context}` already passes on this commit.")
    waiver = Waiver(by=comment.user.login, reason=reason, head=pull.head.sha)
    action.statuses.waive(pull.number, action.target(pull), waiver, comment.html_url)
    action.statuses.set(
        pull.head.sha, "success", publish.describe_waiver(waiver, action.target(pull)), comment.html_url
    )

    def revise(old: Posted | None) -> Posted | None:
        is_current = old and old.head == pull.head.sha
        return replace(old, text=add_waiver(publish.without_advice(old.text), waiver)) if old and is_current else None

    with action.log.trying("show the waiver in the comment"):
        publish.sticky_comment(action, pull).update(revise)
    verdict = Verdict.REGRESSED if latest.state == "failure" else Verdict.UNMEASURED
    return action.conclude(ActionResult(action.without_run(verdict, "")).having(head=pull.head.sha, waiver=waiver))


def _refuse(action: ActionContext, event: _Event, error: CiEvalError) -> int:
    text = f"The command of `{event.comment.user.login}` was not carried out: {error}."
    with action.log.trying("answer the command"):
        answer = StickyComment(action.client, event.issue.number, f"answer:{event.comment.id}")
        answer.update(lambda _: Posted(markdown_prose(text)))
    if isinstance(error, _Refusal):
        return action.decline(text)
    return action.conclude(ActionResult(action.without_run(Verdict.UNMEASURED, text)))
