"""`/ci-eval run` and `/ci-eval accept`. This event has keys and a writable token, whoever caused it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ci_eval.action import publish
from ci_eval.action.job import Job, Result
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


def handle(job: Job) -> int:
    event = job.event(_Event)
    command = _COMMAND.fullmatch(event.comment.body)
    # Anyone with write access can edit another's comment, and bots quote what strangers write.
    if not command or event.action != "created" or event.issue.pull_request is None or event.comment.user.type == "Bot":
        return job.decline("This is not a new command on a pull request.")
    verb, *words = (command[1] or "").split() or [""]
    try:
        if not can_write(job.client, event.comment.user.login):
            raise _Refusal("only people with write access to this repository can give commands")
        pull = get_pull(job.client, event.issue.number)
        reason = _check(verb, words, pull)
        return _run(job, pull) if verb == "run" else _accept(job, pull, event.comment, reason)
    except CiEvalError as error:
        return _refuse(job, event, error)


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


def _run(job: Job, pull: Pull) -> int:
    publish.send_status(job, pull.head.sha, "pending", publish.RUNNING)
    # The workspace stays the default branch's: the change is read from git's objects, as data.
    result = job.measure(lambda: job.clone.test_merge(pull), untrusted=pull.is_fork or pull.is_dependabots)
    result = publish.with_history(job, publish.with_waiver(job, result, pull))
    code = job.conclude(result)
    publish.publish(job, pull, result, render_comment(result.report))
    return code


def _accept(job: Job, pull: Pull, comment: _Comment, reason: str) -> int:
    latest = job.statuses.latest(pull.head.sha)
    if latest is None or latest.description == publish.RUNNING:
        raise _Refusal(f"`{job.statuses.context}` has no verdict on this commit yet; accept it once you have read one")
    if latest.state == "success":
        return job.decline(f"`{job.statuses.context}` already passes on this commit.")
    waiver = Waiver(by=comment.user.login, reason=reason, head=pull.head.sha)
    job.statuses.waive(pull.number, waiver, comment.html_url)
    job.statuses.set(pull.head.sha, "success", publish.describe_waiver(waiver), comment.html_url)

    def revise(old: Posted | None) -> Posted | None:
        is_current = old and old.head == pull.head.sha
        return replace(old, text=add_waiver(publish.without_advice(old.text), waiver)) if old and is_current else None

    with job.runner.trying("show the waiver in the comment"):
        publish.sticky_comment(job, pull).update(revise)
    verdict = Verdict.REGRESSED if latest.state == "failure" else Verdict.UNMEASURED
    return job.conclude(Result(job.without_run(verdict, "")).having(head=pull.head.sha, waiver=waiver))


def _refuse(job: Job, event: _Event, error: CiEvalError) -> int:
    text = f"The command of `{event.comment.user.login}` was not carried out: {error}."
    with job.runner.trying("answer the command"):
        answer = StickyComment(job.client, event.issue.number, f"answer:{event.comment.id}")
        answer.update(lambda _: Posted(markdown_prose(text)))
    if isinstance(error, _Refusal):
        return job.decline(text)
    return job.conclude(Result(job.without_run(Verdict.UNMEASURED, text)))
