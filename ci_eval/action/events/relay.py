"""The trusted second workflow: speaks for a run from a fork or Dependabot, which could not post for itself.

The event says which pull request it is. The uploaded report is a stranger's data, and its numbers may be forged.
"""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from pydantic import BaseModel

from ci_eval.action.context import ActionContext, ActionResult
from ci_eval.action.publish import publish, publish_unverified
from ci_eval.errors import CiEvalError, ConfigError
from ci_eval.github.pulls import DEPENDABOT, Account, GitHubRepository, Pull, Sha, find_pulls
from ci_eval.report.comment import render_comment
from ci_eval.results import Report, Verdict, read_report
from ci_eval.run.outputs import REPORT_FILE

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_UPLOAD_SUITES = 500


class _Run(BaseModel):
    event: str
    head_sha: Sha
    head_branch: str | None = None
    head_repository: GitHubRepository | None = None
    actor: Account | None = None


class _Home(GitHubRepository):
    default_branch: str


class _Event(BaseModel):
    workflow_run: _Run
    repository: _Home


def handle(action: ActionContext) -> int:
    event = action.event(_Event)
    run = event.workflow_run
    if run.event != "pull_request" or not run.head_repository or not run.head_branch:
        return action.decline("That run was not for a pull request whose branch still exists.")
    if run.head_repository.id == event.repository.id and not (run.actor and run.actor.login == DEPENDABOT):
        return action.decline("That run could post for itself.")
    if action.settings.reports is None:
        raise ConfigError("on `workflow_run`, set the input `reports` to the folder of the downloaded report")
    pulls = find_pulls(action.client, run.head_repository, run.head_branch, run.head_sha)
    if not pulls:
        return action.decline("No open pull request has that run's commit as its head.")
    # A status belongs to the commit, so a pass against one branch would also count against every other.
    if [pull.base.ref for pull in pulls] == [event.repository.default_branch] and (own := _skipped(action, pulls[0])):
        action.conclude(ActionResult(own))
        publish(action, pulls[0], ActionResult(own), render_comment(own))
        return 0
    result = ActionResult(_uploaded(action, action.settings.reports / REPORT_FILE, run.head_sha))
    notice = (
        "> [!NOTE]\n> These figures come from a run without keys, which the change itself controls, so they cannot "
        "pass the check. Someone with write access can read the change and comment "
        f"`/ci-eval run {run.head_sha}`.\n\n"
    )
    action.conclude(result)
    for pull in pulls:
        publish_unverified(action, pull, result, notice + render_comment(result.report), with_status=True)
    return 0  # this job belongs to the default branch, which has done nothing wrong


def _skipped(action: ActionContext, pull: Pull) -> Report | None:
    """Sees for itself, reading files and running nothing, whether the change touches no suite."""
    from ci_eval.run.engine import run
    from ci_eval.run.plan.configs import read_configs
    from ci_eval.run.plan.planned import Final
    from ci_eval.run.plan.planner import make_plan

    with action.log.trying("see whether the change touches a suite"):
        action.clone.checked_out()
        request = action.request(action.clone.test_merge(pull), untrusted=True)
        if all(isinstance(entry, Final) for entry in make_plan(read_configs(request), request).entries):
            report = run(request, action.log)
            return report if report.verdict is Verdict.SKIPPED else None
    return None


def _uploaded(action: ActionContext, path: Path, head: str) -> Report:
    try:
        if path.is_symlink() or not path.is_file():
            raise CiEvalError("none was uploaded")
        if path.stat().st_size > MAX_UPLOAD_BYTES:
            raise CiEvalError(f"it is over {MAX_UPLOAD_BYTES // 2**20} MiB")
        report = read_report(path)
        if len(report.suites) > MAX_UPLOAD_SUITES:
            raise CiEvalError(f"it has over {MAX_UPLOAD_SUITES} suites")
        render_comment(report)  # a number may be valid and still too large to divide or print
    except (CiEvalError, ArithmeticError) as error:
        action.log.announce(f"The uploaded report cannot be used: {error}")
        report = Report(verdict=Verdict.UNMEASURED, cause="Its run left no report that can be read.")
    config = action.settings.config
    base = report.base if re.fullmatch(r"[0-9a-f]{40,64}", report.base or "") else None
    # A stranger must not put a waiver, a trend or a command to run into our mouth.
    command = shlex.join(["ci-eval", "run", "--config", config, "--base", base]) if base else ""
    ours = {"waiver": None, "history": (), "shard": None, "config": config, "base": base, "head": head}
    if report.verdict is Verdict.SKIPPED:
        ours |= {"verdict": Verdict.UNMEASURED, "cause": "Its run reports nothing to measure, which is not confirmed."}
    return report.model_copy(update={**ours, "command": command})
