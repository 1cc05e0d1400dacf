"""Tells GitHub a verdict: the commit status, and the pull request's comment."""

from __future__ import annotations

import re

from ci_eval.action.context import ActionContext, ActionResult
from ci_eval.github.client import GitHubError
from ci_eval.github.comments import Posted, StickyComment
from ci_eval.github.history import read_history
from ci_eval.github.pulls import Pull, find_pulls, get_pull
from ci_eval.github.statuses import State, Status
from ci_eval.report.summary import headline
from ci_eval.results import Verdict, Waiver

# How a status begins when it is not the last word on its commit. Every other begins with its verdict.
UNVERIFIED = "unverified"
RUNNING = "running"

_BLOCKING: dict[Verdict, State] = {Verdict.REGRESSED: "failure", Verdict.UNMEASURED: "error"}
_TARGET = re.compile(r"\S+( into \S+)")
_SHOWN_HISTORY = 200
_ADVICE = "<!-- advice -->"


def with_waiver(action: ActionContext, result: ActionResult, pull: Pull) -> ActionResult:
    if result.exit_code and not action.settings.shard:
        with action.log.trying("look for a waiver"):
            return result.having(waiver=action.statuses.waiver(pull.number, action.target(pull), pull.head.sha))
    return result


def with_history(action: ActionContext, result: ActionResult) -> ActionResult:
    if any(suite.cases for suite in result.report.suites) and not action.settings.shard:
        with action.log.trying("read the history"):
            return result.having(history=read_history(action.clone, action.settings.config).points[-_SHOWN_HISTORY:])
    return result


def describe_waiver(waiver: Waiver, target: str) -> str:
    return f"accepted{target} by {waiver.by}: {waiver.reason}"


def set_status(action: ActionContext, commit: str, result: ActionResult, target: str = "") -> None:
    report = result.report
    state = _BLOCKING.get(report.verdict, "failure")
    text = describe_waiver(report.waiver, target) if report.waiver else f"{report.verdict}{target} · {headline(report)}"
    send_status(action, commit, state if result.exit_code else "success", text.replace("`", ""))


def send_status(action: ActionContext, commit: str, state: State, description: str) -> None:
    if not action.settings.shard:
        with action.log.trying("set the commit status"):
            action.statuses.set(commit, state, description, action.settings.run_url)


def sticky_comment(action: ActionContext, pull: Pull) -> StickyComment:
    return StickyComment(action.client, pull.number, action.settings.config)


def publish(action: ActionContext, pull: Pull, result: ActionResult, text: str) -> None:
    """For a verdict that this run measured itself. `text` is the comment."""
    if action.settings.shard:
        return
    if not _is_superseded(action, pull) and (result.exit_code or _may_pass(action, pull)):
        set_status(action, pull.head.sha, result, action.target(pull))
    _comment(action, pull, result, text)


def publish_unverified(
    action: ActionContext, pull: Pull, result: ActionResult, text: str, *, with_status: bool
) -> None:
    """For a run that had no keys, or that we cannot vouch for. It never passes, nor replaces a trusted verdict."""
    if action.settings.shard:
        return
    with action.log.trying("read the commit status"):
        latest = action.statuses.latest(pull.head.sha)
        # On a branch of this repository, `running` is this very run's own word.
        is_trusted = latest and not latest.description.startswith(UNVERIFIED if pull.is_fork else (UNVERIFIED, RUNNING))
        if latest and is_trusted and (latest.state != "success" or is_for(latest, action.target(pull))):
            action.log.announce("This commit already has a verdict from a trusted run, which stands.")
            return
        if with_status:
            state = _BLOCKING.get(result.report.verdict, "pending")
            advice = f"a maintainer can comment /ci-eval run {pull.head.sha}"
            send_status(action, pull.head.sha, state, f"{UNVERIFIED} ({result.report.verdict}); {advice}")
    _comment(action, pull, result, text)


def is_for(status: Status, target: str) -> bool:
    """Whether it was set against this base branch."""
    found = _TARGET.match(status.description)
    return (found[1] if found else "") == target


def _may_pass(action: ActionContext, pull: Pull) -> bool:
    """A pass against another branch would also pass a pull request of the same commit into the default branch.

    This one may itself have moved there since its event.
    """
    if not action.target(pull):
        return True
    with action.log.trying("look for other pull requests of this commit, so no status is set"):
        head = get_pull(action.client, pull.number).head
        return head.repo is None or all(
            map(action.target, find_pulls(action.client, head.repo, head.ref, pull.head.sha))
        )
    return False


def without_advice(text: str) -> str:
    return text.rpartition(_ADVICE)[0] if text.rstrip().endswith("<reason>`.") else text


def _is_superseded(action: ActionContext, pull: Pull) -> bool:
    """Whether a run that started later has already judged the same commit."""
    try:
        posted = sticky_comment(action, pull).read() if action.settings.comment else None
    except GitHubError:
        return False
    return posted is not None and posted.head == pull.head.sha and posted.started > action.started


def _comment(action: ActionContext, pull: Pull, result: ActionResult, text: str) -> None:
    report = result.report
    is_news = report.verdict is not Verdict.SKIPPED or any(suite.proposed for suite in report.suites)

    def revise(old: Posted | None) -> Posted | None:
        if not (old or is_news):
            return None
        if _is_stale(action, pull, old):
            action.log.announce("The pull request has moved on, so its comment is left alone.")
            return None
        return Posted(f"{text}\n{_footer(action, pull, result)}", pull.head.sha, action.started)

    if action.settings.comment:
        with action.log.trying("post the comment, which is in the step summary"):
            sticky_comment(action, pull).update(revise)


def _is_stale(action: ActionContext, pull: Pull, old: Posted | None) -> bool:
    is_older = old is not None and old.started > action.started
    is_same_commit = old is None or old.head == pull.head.sha
    try:
        is_current = get_pull(action.client, pull.number).head.sha == pull.head.sha
    except GitHubError:
        # First attempts start in the order of the pushes, but a rerun may be of any age.
        return is_older or (action.settings.is_rerun and not is_same_commit)
    return not is_current or (is_older and is_same_commit)


def _footer(action: ActionContext, pull: Pull, result: ActionResult) -> str:
    footer = f"<sub>Commit {pull.head.sha} · [Run and full report]({action.settings.run_url})</sub>\n"
    if result.exit_code and not result.is_bad_input:
        command = f"`/ci-eval accept {pull.head.sha} <reason>`"
        footer += f"\n{_ADVICE}\nTo merge it as it is, someone with write access can comment {command}.\n"
    return footer
