"""A whole run: two commits in, a report out."""

from __future__ import annotations

import shlex
import time
from contextlib import ExitStack

from ci_eval.config.schema import DEFAULT_NAME, Config
from ci_eval.gate.judge import worst_verdict
from ci_eval.results import Report, Spend, SuiteReport, Verdict
from ci_eval.run.conclude import conclude, name_servers, with_proposal
from ci_eval.run.context import choose_sandbox, open_context
from ci_eval.run.execute import execute
from ci_eval.run.follow_up import has_old_base
from ci_eval.run.lab import Lab
from ci_eval.run.plan import Plan, make_plan
from ci_eval.run.prepare import prepare
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.shards import as_shard
from ci_eval.run.sides import Configs, read_side, read_sides
from ci_eval.run.trial import Trial
from ci_eval.run.trust import redact

NOT_ISOLATED = "The process sandbox does not isolate: generated code ran with this user's rights and network."


def run(request: RunRequest, progress: Progress) -> Report:
    """Raises `ConfigError` for bad input, before any money is spent. An interrupted run returns what it has."""
    return run_sides(read_sides(request), request, progress)


def evaluate(config: Config, request: RunRequest, progress: Progress) -> Report:
    """Measure one side, from a config that need not be in a file."""
    return run_sides(Configs(head=read_side(config), config_path=request.config.name), request, progress)


def run_sides(sides: Configs, request: RunRequest, progress: Progress) -> Report:
    plan = make_plan(sides, request)
    sandbox = choose_sandbox(plan.sandbox, request).kind
    notes = plan.notes
    suites, spend = [entry.report for entry in plan.entries], Spend()
    if any(entry.mode for entry in plan.entries):
        if sandbox == "process":
            progress.announce(NOT_ISOLATED.replace(" ran ", " runs "))
            notes += (NOT_ISOLATED,)
        suites, spend = _measure(plan, request, progress)
    if request.shard:
        suites = list(map(as_shard, suites))
    report = Report(
        verdict=Verdict.UNMEASURED if sides.obstacle else worst_verdict(suites),
        cause=sides.obstacle,
        base=sides.base_commit,
        head=sides.head_commit,
        config=sides.config_path,
        sandbox=sandbox,
        spend=spend,
        cap=plan.cap,
        command=_command(sides, request),
        notes=notes,
        shard=request.shard,
        suites=tuple(suites),
    )
    return redact(report, sides, request.environ)


def _measure(plan: Plan, request: RunRequest, progress: Progress) -> tuple[list[SuiteReport], Spend]:
    started = time.time()
    with open_context(plan.cap, plan.sandbox, request, progress) as context, ExitStack() as stack:
        lab = Lab(context, stack)
        prepared = prepare(plan.entries, lab, request)
        trials = [each for each in prepared if isinstance(each, Trial)]
        is_old = {trial: has_old_base(trial, lab, started) for trial in trials}
        execute(trials, lab, progress)
        reports = {trial: conclude(trial, lab, progress, base_is_old=is_old[trial]) for trial in trials}
        # Last, as what cannot block must not use up the budget of what can.
        execute([trial.proposal for trial in trials if trial.proposal], lab, progress)
        reports = {
            trial: name_servers(with_proposal(report, trial, lab), trial, lab) for trial, report in reports.items()
        }
        return [reports[each] if isinstance(each, Trial) else each for each in prepared], context.budget.spent


def _command(sides: Configs, request: RunRequest) -> str:
    words = ["ci-eval", "run"]
    if sides.config_path != DEFAULT_NAME:
        words += ["--config", sides.config_path]
    if sides.base_commit:
        words += ["--base", sides.base_commit]
    if request.sandbox:
        words += ["--sandbox", str(request.sandbox)]
    if request.exhaustive:
        words.append("--exhaustive")
    if request.use_reference:
        words.append("--reference")
    return shlex.join(words)
