"""Joins the reports of shards, and judges the whole as one machine would."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ci_eval.errors import ConfigError
from ci_eval.gate.gaps import NO_CASES
from ci_eval.gate.scores import worst_verdict
from ci_eval.results import Cap, Report, Spend, SuiteReport, Verdict
from ci_eval.run.plan.planned import Heading
from ci_eval.run.verdict import judge_stored, overruled, unjudged


def merge_reports(reports: Sequence[Report]) -> Report:
    if not reports:
        return Report(verdict=Verdict.UNMEASURED, cause="No shard left a report; see why the shards' jobs failed.")
    shards = _by_index(reports)
    first = next(iter(shards.values()))
    count = first.shard.count if first.shard else 1
    missing = [index for index in range(1, count + 1) if index not in shards]
    columns = zip(*(report.suites for report in shards.values()), strict=True)
    joined = [_join(parts) for parts in columns]
    suites = tuple(
        # A shard that could not start holds no cases, so the gate could not know that any are missing.
        overruled(after, before.verdict, before.cause)
        if before.verdict is Verdict.UNMEASURED and after.verdict is not Verdict.REGRESSED
        else after
        for before, after in zip(joined, judge_stored(joined, had_base=first.base is not None), strict=True)
    )
    cause = first.cause
    if missing:
        cause = f"Shard {', '.join(map(str, missing[:20]))} of {count} left no report; run it again, then merge."
        suites = tuple(overruled(suite, Verdict.UNMEASURED, cause) if suite.cases else suite for suite in suites)
    spend = sum((report.spend for report in reports), Spend())
    return first.model_copy(
        update={
            "verdict": Verdict.UNMEASURED if cause else worst_verdict(suites),
            "cause": cause,
            "shard": None,
            "spend": spend.model_copy(update={"seconds": max(report.spend.seconds for report in reports)}),
            "cap": _whole_cap(first.cap, count),
            "notes": _distinct(report.notes for report in reports),
            "suites": suites,
        }
    )


def _by_index(reports: Sequence[Report]) -> dict[int, Report]:
    def run_of(report: Report) -> tuple[object, ...]:
        suites = tuple(
            (suite.name, suite.fingerprint, tuple(change.diff for change in suite.changes)) for suite in report.suites
        )
        return report.base, report.head, report.config, report.mode, report.shard and report.shard.count, suites

    if len(set(map(run_of, reports))) > 1:
        raise ConfigError("these shards differ in commits, files, suites, flags or number; merge the shards of one run")
    shards = {report.shard.index if report.shard else 1: report for report in reports}
    if len(shards) < len(reports):
        raise ConfigError("a shard is given twice; give each shard's folder once")
    return dict(sorted(shards.items()))


def _join(parts: Sequence[SuiteReport]) -> SuiteReport:
    cases = tuple(case for part in parts for case in part.cases)
    unstarted = [part for part in parts if part.verdict is Verdict.UNMEASURED and not part.cases]
    alone = [part for part in parts if part.verdict is Verdict.NO_BASELINE]
    model = next(iter(unstarted or alone or parts))
    verdict, cause = model.verdict, model.cause
    if not cases and verdict is Verdict.INCONCLUSIVE:
        verdict, cause = Verdict.UNMEASURED, NO_CASES
    elif cases and not unstarted and not alone:
        verdict, cause = Verdict.INCONCLUSIVE, ""
    heading = replace(Heading.of(model), notes=_distinct(part.notes for part in parts))
    joined = unjudged(heading, verdict, cause, cases, tuple(case for part in parts for case in part.proposed))
    return joined.model_copy(update={"request_diff": next(filter(None, (part.request_diff for part in parts)), None)})


def _distinct(notes: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for each in notes for note in each))


def _whole_cap(part: Cap, count: int) -> Cap:
    shared = part.model_dump(exclude={"minutes"}, exclude_none=True)
    return part.model_copy(update={unit: limit * count for unit, limit in shared.items()})
