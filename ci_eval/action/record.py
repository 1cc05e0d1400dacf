"""Adds a run on the default branch to the history, and looks there for slow drift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ci_eval.action.context import ActionContext, ActionResult
from ci_eval.gate.scores import worst_verdict
from ci_eval.github.history import BaselineScores, append_history, read_history
from ci_eval.results import HistoryPoint, SuiteReport, Verdict
from ci_eval.run.plan.planned import Heading
from ci_eval.run.recorded import pair_with_record, rules_for_record
from ci_eval.run.verdict import judge_stored, overruled, unjudged


def record(action: ActionContext, result: ActionResult, *, fresh: bool) -> ActionResult:
    report = result.report
    measured = [suite for suite in report.suites if suite.head is not None and suite.verdict is not Verdict.UNMEASURED]
    if not measured or report.shard:
        return result
    with action.log.trying("add to the history"):
        commit = action.clone.checked_out()
        seconds = action.started / 1000 if fresh else int(action.clone.git("log", "-1", "--format=%ct", commit))
        time = datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        references = read_history(action.clone, action.settings.config).references
        against = {suite.name: suite for suite in _against_references(measured, references)}
        if fresh:
            result = _with_drift(result, against, references)
        scores = {suite.name: BaselineScores(commit=commit, time=time, cases=_scores(suite)) for suite in measured}
        renewed = {
            suite.name: scores[suite.name]
            for suite in measured
            if _needs_new_reference(suite, against.get(suite.name), fresh)
        }
        latest = {suite.name: scores[suite.name] for suite in measured if not suite.stopped_early}
        point = HistoryPoint(commit=commit, time=time, scores={each.name: each.head for each in measured}, fresh=fresh)
        append_history(action.clone, action.settings.config, point, renewed, latest)
    return result


def _against_references(
    suites: Sequence[SuiteReport], references: Mapping[str, BaselineScores]
) -> Sequence[SuiteReport]:
    """The suites judged once more, with their references' scores as the base."""
    paired = []
    for suite in suites:
        cases = pair_with_record(suite.cases, references[suite.name]) if suite.name in references else ()
        if cases:
            # Nothing was changed, so only the paired test is fair: the rules on single cases would block on noise.
            rules = rules_for_record(suite.gate).model_copy(update={"rule": "paired"})
            unguarded = [case.model_copy(update={"must_pass": False}) for case in cases]
            paired.append(unjudged(replace(Heading.of(suite), rules=rules), suite.verdict, "", unguarded))
    return judge_stored(paired)


def _with_drift(
    result: ActionResult, against: Mapping[str, SuiteReport], references: Mapping[str, BaselineScores]
) -> ActionResult:
    suites = []
    for suite in result.report.suites:
        older = against.get(suite.name)
        if older and older.verdict is Verdict.REGRESSED and suite.verdict is not Verdict.REGRESSED:
            since = references[suite.name]
            cause = f"It has drifted since {since.time[:10]} (commit `{since.commit[:7]}`). {older.cause}"
            suite = overruled(older, older.verdict, cause)
        suites.append(suite)
    return result.having(suites=tuple(suites), verdict=worst_verdict(suites))


def _needs_new_reference(suite: SuiteReport, against: SuiteReport | None, fresh: bool) -> bool:
    """A reference follows a proven gain, and a drop once that has been reported, so that it is reported once."""
    if against is None:
        return not suite.stopped_early
    has_risen = against.interval is not None and against.interval[0] > 0
    return (has_risen and not suite.stopped_early) or (fresh and against.verdict is Verdict.REGRESSED)


def _scores(suite: SuiteReport) -> dict[str, float]:
    return {case.id: case.head.score for case in suite.cases if case.head and case.head.measured}
