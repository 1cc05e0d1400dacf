"""A whole run: two commits in, a report out."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache

from ci_eval.config.schema import DEFAULT_NAME, Config
from ci_eval.gate.scores import worst_verdict
from ci_eval.results import Report, Spend, Verdict
from ci_eval.run.context import NOT_ISOLATED, is_interrupted, open_context
from ci_eval.run.measure.measurements import Measurements
from ci_eval.run.measure.resources import OpenResources
from ci_eval.run.measure.schedule import measure
from ci_eval.run.plan.configs import Configs, read_configs, read_side
from ci_eval.run.plan.planned import Final
from ci_eval.run.plan.planner import make_plan
from ci_eval.run.recorded import history_at_hand
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.verdict import Circumstances, reports_of

_INTERRUPTED = "This run was interrupted, and shows only what it had measured. Run it again to resume from the cache."
_FRESH = "The change was sampled anew for this run alone, so another run may score differently."


def run(request: RunRequest, progress: Progress) -> Report:
    """Raises `ConfigError` for bad input, before any money is spent. An interrupted run returns what it has."""
    return run_configs(read_configs(request), request, progress)


def evaluate(config: Config, request: RunRequest, progress: Progress) -> Report:
    """Measure one side, from a config that need not be in a file."""
    return run_configs(Configs(head=read_side(config), config_path=request.config.name), request, progress)


def run_configs(configs: Configs, request: RunRequest, progress: Progress) -> Report:
    plan = make_plan(configs, request)
    sandbox = plan.trust.sandbox.kind
    notes = plan.notes
    found: Sequence[Measurements | Final] = [entry for entry in plan.entries if isinstance(entry, Final)]
    spend = Spend()
    if len(found) < len(plan.entries):
        with open_context(plan.cap, plan.trust, request, progress) as context, ExitStack() as stack:
            notes += () if context.sandbox.isolates else (NOT_ISOLATED.format(sandbox, "ran"),)
            found = measure(plan.entries, OpenResources(context, stack), request, progress)
            spend = context.budget.spent
            notes += (_INTERRUPTED,) if is_interrupted(context.budget) else ()
            if request.shard and request.shard_cache:
                context.cache.export_used(request.shard_cache)
            notes += (context.cache.warning,) if context.cache.warning else ()
    notes += (_FRESH,) if request.has_fresh_flag else ()
    circumstances = Circumstances(
        selection=request.selection,
        uncommitted=configs.uncommitted,
        history=cache(lambda: history_at_hand(request, configs.config_path)),
    )
    suites = reports_of(found, circumstances)
    report = Report(
        verdict=Verdict.UNMEASURED if configs.obstacle else worst_verdict(suites),
        cause=configs.obstacle,
        base=configs.base_commit,
        head=configs.head_commit,
        config=configs.config_path,
        sandbox=sandbox,
        spend=spend,
        cap=plan.cap,
        command=_command(configs, request),
        mode=request.mode,
        notes=notes,
        shard=request.shard,
        suites=suites,
    )
    return plan.trust.secrets.mask_record(report)


def _command(configs: Configs, request: RunRequest) -> str:
    words = ["ci-eval", "run"]
    if configs.config_path != DEFAULT_NAME:
        words += ["--config", configs.config_path]
    if configs.base_commit:
        words += ["--base", configs.base_commit]
    if request.sandbox:
        words += ["--sandbox", str(request.sandbox)]
    if request.exhaustive:
        words.append("--exhaustive")
    if request.has_fresh_flag:
        words.append("--fresh")
    if request.use_reference:
        words.append("--reference")
    return shlex.join(words)
