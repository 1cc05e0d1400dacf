"""Gives shards the verdict of one machine, by running the whole again from their caches.

Their replies and results are replayed, so only the follow-up is paid for, out of what they left of the cap.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ci_eval.config.git import repository_root, resolve_commit
from ci_eval.errors import CiEvalError
from ci_eval.gate.checks import SuiteGate
from ci_eval.gate.scores import worst_verdict
from ci_eval.results import Report, SuiteReport, Verdict
from ci_eval.run.context import open_cache
from ci_eval.run.engine import run_configs
from ci_eval.run.outputs import SHARD_CACHE_FILE
from ci_eval.run.plan.configs import Configs, read_configs
from ci_eval.run.plan.planned import Heading
from ci_eval.run.plan.planner import make_plan
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.shards import merge_reports
from ci_eval.run.sharing import Sharing
from ci_eval.run.verdict import overruled


class _OtherWork(CiEvalError):
    """The shards measured something else than is checked out here."""


def join_shards(
    shards: Sequence[tuple[Path, Report]], make_request: Callable[[Report], RunRequest], progress: Progress
) -> Report:
    """Each report comes with its folder. `make_request` gets the merged report, and may raise `CiEvalError`."""
    merged = merge_reports([report for _, report in shards])
    is_reference = merged.mode and merged.mode.reference
    if merged.cause or not any(report.shard for _, report in shards) or is_reference:
        return merged
    # Without a base, or with nothing measured, one machine would know no more than the shards' reports say.
    needs_rerun = merged.base is not None and any(suite.cases or suite.proposed for suite in merged.suites)
    try:
        configs, request = _same_work(merged, make_request(merged))
        if not needs_rerun:
            return merged
        whole = _run_again(merged, [folder / SHARD_CACHE_FILE for folder, _ in shards], configs, request, progress)
    except CiEvalError as error:
        if isinstance(error, _OtherWork) and not merged.exit_code:
            cause = f"The shards' verdict is not of this checkout: {error}, or run the shards again."
            suites = tuple(overruled(suite, Verdict.UNMEASURED, cause) for suite in merged.suites)
            return merged.model_copy(update={"verdict": Verdict.UNMEASURED, "cause": cause, "suites": suites})
        if all(suite.delta is None for suite in merged.suites):
            return merged
        note = f"The shards were judged on their first samples alone, which sees less than one machine does: {error}."
        columns = zip(merged.suites, *(report.suites for _, report in shards), strict=True)
        suites = tuple(_unless_in_doubt(whole, parts, merged, error) for whole, *parts in columns)
        return merged.model_copy(
            update={"verdict": worst_verdict(suites), "suites": suites, "notes": (*merged.notes, note)}
        )
    spend = merged.spend + whole.spend
    return whole.model_copy(update={"spend": spend, "cap": merged.cap})


def _unless_in_doubt(
    whole: SuiteReport, parts: Sequence[SuiteReport], merged: Report, error: CiEvalError
) -> SuiteReport:
    """First samples may pass a suite only where one machine would have looked no further."""
    if whole.delta is None or whole.blocks:
        return whole
    rules = parts[0].gate
    sharing = Sharing({n: Heading.of(suite) for n, suite in enumerate(merged.suites) if suite.delta is not None})
    if len({part.revision for part in parts if part.cases}) > 1:
        doubt = "One shard found that results like the others' do not hold"
    elif SuiteGate(rules, sharing.allowance(Heading.of(whole)), whole.total).wants_redraw(whole.cases):
        doubt = "Only fresh samples can tell whether the drop is real"
    else:
        return whole
    return overruled(whole, Verdict.UNMEASURED, f"{doubt}, and the shards cannot be run again as one: {error}.")


def _same_work(merged: Report, request: RunRequest) -> tuple[Configs, RunRequest]:
    """The whole run that the shards are of."""
    root = repository_root(request.config.parent) if request.config.is_file() else None
    if root and merged.head and resolve_commit(root, request.head or "HEAD") != merged.head:
        raise _OtherWork("they measured other commits than these; check theirs out")
    if merged.mode is None:
        raise CiEvalError("an earlier release measured them; run them again")
    request = replace(
        request,
        suites=tuple(suite.name for suite in merged.suites),
        sandbox=merged.sandbox or None,
        max_usd=merged.cap.usd,
        already_spent=merged.spend,
        exhaustive=merged.mode.exhaustive,
        cases=merged.mode.cases,
    )
    configs = read_configs(request)
    if (configs.base_commit, configs.head_commit) != (merged.base, merged.head):
        raise _OtherWork("they measured other commits than these; check theirs out")
    planned = [entry.heading.fingerprint for entry in make_plan(configs, request).entries]
    if planned != [suite.fingerprint for suite in merged.suites]:
        raise _OtherWork("they measured other files than these; check theirs out")
    return configs, request


def _run_again(
    merged: Report, archives: Sequence[Path], configs: Configs, request: RunRequest, progress: Progress
) -> Report:
    if missing := [archive for archive in archives if not archive.is_file()]:
        raise CiEvalError(f"there is no {missing[0]}; keep it beside each shard's report")
    cache = open_cache(request)
    for archive in archives:
        cache.absorb(archive)
    whole = run_configs(configs, request, progress)
    for before, after in zip(merged.suites, whole.suites, strict=True):
        if after.verdict is Verdict.UNMEASURED and not after.cases and before.cases:
            raise CiEvalError(after.cause.rstrip("."))
        if _count_proposed(after) < _count_proposed(before):
            raise CiEvalError(f"the edited cases of `{after.name}` cannot be measured here; give this job the keys")
    return whole


def _count_proposed(suite: SuiteReport) -> int:
    return sum(bool(case.head and case.head.measured) for case in suite.proposed)
