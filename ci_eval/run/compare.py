"""Judges two stored reports against each other."""

from __future__ import annotations

from collections import defaultdict, deque

from ci_eval.gate.judge import judge_stored, worst_verdict
from ci_eval.results import CaseReport, CaseResult, Outcome, Report, SuiteReport, Verdict

_ABSENT = CaseResult(outcome=Outcome.ERRORED, reason="the second report does not have this case")


def compare_reports(base: Report, head: Report) -> Report:
    """Each report's `head` results are one side. The first is the yardstick: its cases and its gate decide."""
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


def _pair(base: SuiteReport, head: SuiteReport | None) -> SuiteReport:
    if not _has_results(base) and base.verdict is Verdict.UNMEASURED:
        return _blank(base, Verdict.UNMEASURED, f"The first report is unmeasured. {base.cause}")
    if not _has_results(base) and head:
        return _alone(head, "The first report has no results for this suite.")
    if head is None or not _has_results(head):
        return _blank(base, Verdict.UNMEASURED, "The second report has no results for this suite.")
    unmatched: defaultdict[str, deque[CaseReport]] = defaultdict(deque)
    for case in head.cases:
        unmatched[case.id].append(case)
    cases = []
    for case in base.cases:
        result = unmatched[case.id].popleft().head if unmatched[case.id] else None
        cases.append(case.model_copy(update={"base": case.head, "head": result or _ABSENT, "redraws": ()}))
    proposed = tuple(_head_only(case) for rest in unmatched.values() for case in rest)
    return _blank(base, Verdict.INCONCLUSIVE, "").model_copy(update={"cases": tuple(cases), "proposed": proposed})


def _alone(suite: SuiteReport, cause: str) -> SuiteReport:
    if not _has_results(suite):
        return _blank(suite, Verdict.SKIPPED if suite.verdict is Verdict.SKIPPED else Verdict.UNMEASURED, suite.cause)
    return _blank(suite, Verdict.NO_BASELINE, cause).model_copy(update={"cases": tuple(map(_head_only, suite.cases))})


def _has_results(suite: SuiteReport) -> bool:
    return any(case.head for case in suite.cases)


def _head_only(case: CaseReport) -> CaseReport:
    return case.model_copy(update={"base": None, "redraws": ()})


def _blank(suite: SuiteReport, verdict: Verdict, cause: str) -> SuiteReport:
    return SuiteReport(name=suite.name, kind=suite.kind, gate=suite.gate, cell=suite.cell, verdict=verdict, cause=cause)
