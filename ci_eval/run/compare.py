"""Judges two stored reports against each other."""

from __future__ import annotations

from collections import defaultdict, deque

from ci_eval.gate.scores import worst_verdict
from ci_eval.results import CaseReport, CaseResult, Outcome, Report, SuiteReport, Verdict
from ci_eval.run.plan.planned import Heading
from ci_eval.run.verdict import head_only, judge_stored, unjudged

_ABSENT = CaseResult(outcome=Outcome.ERRORED, reason="the second report does not have this case")
_EDITED = CaseResult(outcome=Outcome.ERRORED, reason="the second report measures this case in another way")
_NOT_RUN = CaseResult(outcome=Outcome.ERRORED, reason="one report stopped early or left this case out")


def compare_reports(base: Report, head: Report) -> Report:
    """Each report's `head` results are one side. The first is the yardstick: its cases and its gate decide."""
    for name, report in (("first", base), ("second", head)):
        if cause := _why_incomplete(report):
            facts = {"base": base.head, "head": head.head, "config": head.config}
            return Report(verdict=Verdict.UNMEASURED, cause=f"The {name} report {cause}", **facts)
    others = {suite.name: suite for suite in head.suites}
    suites = [_pair(suite, others.pop(suite.name, None)) for suite in base.suites]
    suites += [_alone(suite, "The first report does not have this suite.") for suite in others.values()]
    judged = judge_stored(suites)
    is_empty = not any(suite.cases for suite in judged)
    return Report(
        verdict=Verdict.UNMEASURED if is_empty else worst_verdict(judged),
        cause="The reports hold no results; give two that `ci-eval run` measured." if is_empty else "",
        base=base.head,
        head=head.head,
        config=head.config,
        suites=judged,
    )


def _why_incomplete(report: Report) -> str | None:
    if report.shard:
        return "is one shard's part; join all the shards with `ci-eval merge`, and compare what that writes."
    return f"is unmeasured. {report.cause}" if report.verdict is Verdict.UNMEASURED and report.cause else None


def _pair(base: SuiteReport, head: SuiteReport | None) -> SuiteReport:
    if not _has_results(base) and base.verdict is Verdict.UNMEASURED:
        return unjudged(_heading(base), Verdict.UNMEASURED, f"The first report is unmeasured. {base.cause}")
    if not _has_results(base) and head:
        return _alone(head, "The first report has no results for this suite.")
    if head is None or not _has_results(head):
        return unjudged(_heading(base), Verdict.UNMEASURED, "The second report has no results for this suite.")
    unmatched: defaultdict[str, deque[CaseReport]] = defaultdict(deque)
    for case in head.cases:
        unmatched[case.id].append(case)
    cases, edited = [], []
    for case in base.cases:
        other = unmatched[case.id].popleft() if unmatched[case.id] else None
        result = other.head if other else None
        if other and case.fingerprint and other.fingerprint not in ("", case.fingerprint):
            result = _EDITED
            edited.append(other)
        sides = {"base": case.head, "head": result or _ABSENT}
        if base.stopped_early or head.stopped_early or (_is_skipped(result) and not _is_skipped(case.head)):
            sides = {side: _NOT_RUN if _is_skipped(each) else each for side, each in sides.items()}
        cases.append(case.model_copy(update=sides | {"redraws": ()}))
    proposed = tuple(head_only(case) for rest in (edited, *unmatched.values()) for case in rest)
    return unjudged(_heading(base), Verdict.INCONCLUSIVE, "", cases, proposed)


def _is_skipped(result: CaseResult | None) -> bool:
    return result is not None and result.outcome is Outcome.SKIPPED


def _alone(suite: SuiteReport, cause: str) -> SuiteReport:
    if not _has_results(suite):
        return unjudged(
            _heading(suite), Verdict.SKIPPED if suite.verdict is Verdict.SKIPPED else Verdict.UNMEASURED, suite.cause
        )
    return unjudged(_heading(suite), Verdict.NO_BASELINE, cause, list(map(head_only, suite.cases)))


def _has_results(suite: SuiteReport) -> bool:
    return any(case.head for case in suite.cases)


def _heading(suite: SuiteReport) -> Heading:
    """Its changes and notes are those of another comparison."""
    return Heading(name=suite.name, kind=suite.kind, rules=suite.gate, cell=suite.cell)
