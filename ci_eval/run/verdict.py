"""Builds every suite's report, and decides what it means when a base cannot run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from ci_eval.gate.costs import cost_changes
from ci_eval.gate.decision import Decision, Gate
from ci_eval.gate.gaps import commonest_reason, too_few
from ci_eval.gate.scores import allowance, has_base, score_cases, score_groups
from ci_eval.results import CaseReport, Change, Outcome, PartKind, SuiteReport, Verdict
from ci_eval.run.measure.measurements import Measurements
from ci_eval.run.plan.planned import Absence, Alone, Compare, Final, Heading, MissingBase, Propose
from ci_eval.run.selection import CaseSelection

ONLY_THE_YARDSTICK = "Only what measures this suite changed, and that counts once merged."
_PART_OF_A_RUN = "This is one shard's part; `ci-eval merge` gives the verdict."
_REMEASURED = "The cached base no longer answers as it did, so it was measured afresh."


def report_of(
    found: Measurements | Final, uncommitted: Callable[[], Sequence[str]], selection: CaseSelection
) -> SuiteReport:
    """`uncommitted` gives the files that the change used and did not commit."""
    if isinstance(found, Final):
        return unjudged(found.heading, found.verdict, found.cause)
    gating, heading = found.gating, found.planned.heading
    notes = (*heading.notes, *[_REMEASURED] * gating.base_was_remeasured, *found.notes, *_proposal_notes(found))
    heading = replace(heading, notes=notes, changes=tuple(_named(each, found.models) for each in heading.changes))
    if isinstance(found.planned, Propose):
        return unjudged(heading, Verdict.SKIPPED, ONLY_THE_YARDSTICK, proposed=found.proposed)
    missing, is_share = _missing_base(found), selection.shard is not None
    cases = [head_only(case) for case in gating.cases] if missing else gating.cases
    if missing and missing.absence is not Absence.NOT_GIVEN and (files := uncommitted()):
        cause = (
            f"There is no baseline, and the next change would have none either, as `{files[0]}` is not committed; "
            f"commit it, and do not write it in a workflow. {missing.cause}"
        )
        return unjudged(heading, Verdict.UNMEASURED, cause, () if is_share else cases)
    decision = _without_base(found.gate, cases, missing, selection) if missing else found.gate.decide(cases)
    has_failed = decision.verdict is Verdict.UNMEASURED and any(case.errored for case in cases)
    if is_share and not has_failed and decision.verdict is not Verdict.NO_BASELINE:
        decision = replace(decision, verdict=Verdict.INCONCLUSIVE, cause=_PART_OF_A_RUN)
    culprit = gating.culprit and _named(gating.culprit, found.models)
    report = _judged(heading, found.gate, decision, cases, found.proposed, gating.stopped_early, culprit)
    # A share keeps the gate as it is configured, which is the one that the whole has to pass.
    return report.model_copy(update={"revision": found.revision, "gate": heading.rules if is_share else report.gate})


def judge_stored(suites: Sequence[SuiteReport], *, had_base: bool = True) -> tuple[SuiteReport, ...]:
    """Judge results that can be neither stopped early nor sampled again. A suite with no cases stays as it is."""
    compared = [suite.gate for suite in suites if has_base(suite.cases)]
    absence = Absence.NEW if had_base else Absence.NOT_GIVEN

    def judge(suite: SuiteReport) -> SuiteReport:
        rules = suite.gate.model_copy(update={"early_stop": False, "resample": False})
        gate = Gate(rules, allowance(rules, compared), sum(not case.skipped for case in suite.cases))
        missing = None if has_base(suite.cases) else MissingBase(absence, suite.cause)
        decision = _without_base(gate, suite.cases, missing, CaseSelection()) if missing else gate.decide(suite.cases)
        return _judged(
            Heading.of(suite), gate, decision, suite.cases, suite.proposed, suite.stopped_early, suite.culprit
        )

    return tuple(judge(suite) if suite.cases else suite for suite in suites)


def unjudged(
    heading: Heading,
    verdict: Verdict,
    cause: str,
    cases: Sequence[CaseReport] = (),
    proposed: Sequence[CaseReport] = (),
) -> SuiteReport:
    """A report with no scores. If it has cases, `judge_stored` gives it those and its real verdict."""
    facts = {"name": heading.name, "kind": heading.kind, "cell": heading.cell, "changes": heading.changes}
    return SuiteReport(
        **facts,
        fingerprint=heading.fingerprint,
        gate=heading.rules,
        notes=heading.notes,
        verdict=verdict,
        cause=cause,
        cases=cases,
        proposed=proposed,
    )


def overruled(suite: SuiteReport, verdict: Verdict, cause: str) -> SuiteReport:
    """For what is known from outside the suite's cases, such as a shard that is missing."""
    return suite.model_copy(update={"verdict": verdict, "cause": cause})


def head_only(case: CaseReport) -> CaseReport:
    return case.model_copy(update={"base": None, "redraws": ()})


def _missing_base(found: Measurements) -> MissingBase | None:
    if isinstance(found.planned, Alone):
        return found.planned.missing_base
    retired, cases = found.gating.retired, found.gating.cases
    # Only another model or other settings can cure what a provider refuses for good.
    is_replaced = isinstance(found.planned, Compare) and not found.planned.edits_only(
        PartKind.PROMPT, PartKind.VARIABLES, PartKind.WATCH
    )
    pairs = [case.pair for case in cases if case.pair]
    # What could be measured of the base is a baseline too.
    is_lacking = too_few(cases, len(pairs)) and not any(head < base for base, head in pairs)
    if (
        retired.keys() == {"base"}
        and is_replaced
        and is_lacking
        and found.gate.decide(cases).verdict is Verdict.UNMEASURED
    ):
        return MissingBase(Absence.BROKEN, f"The base cannot run: {retired['base']}.")
    return None


def _without_base(gate: Gate, cases: Sequence[CaseReport], missing: MissingBase, selection: CaseSelection) -> Decision:
    """A whole suite that scores 0 is never green. Where a base was given, it must also be measured in full."""
    decision, had_base = gate.decide_alone(cases), missing.absence is not Absence.NOT_GIVEN
    if decision.verdict is not Verdict.NO_BASELINE:
        return replace(decision, cause=decision.cause or missing.cause)
    lost = [case for case in cases if case.errored]
    failing = [case for case in cases if case.must_pass and case.head and case.head.outcome is Outcome.FAILED]
    if had_base and lost:
        fault = f"{len(lost)} of its cases could not be measured: {commonest_reason(lost, Outcome.ERRORED)}"
    elif selection.is_whole and not any(case.head and case.head.score for case in cases):
        fault = f"it scores 0. The commonest failure: {commonest_reason(cases, Outcome.FAILED)}"
    elif had_base and failing:
        return Decision(Verdict.REGRESSED, f"The case {failing[0].id} must pass, and fails. {missing.cause}")
    else:
        return replace(decision, cause=missing.cause)
    return Decision(Verdict.UNMEASURED, f"The change has no baseline, and {fault} {missing.cause}")


def _judged(
    heading: Heading,
    gate: Gate,
    decision: Decision,
    cases: Sequence[CaseReport],
    proposed: Sequence[CaseReport],
    stopped_early: bool,
    culprit: Change | None,
) -> SuiteReport:
    findings = {
        **score_cases(cases, gate, has_base(cases), stopped_early),
        "groups": score_groups(cases, gate, decision, stopped_early=stopped_early),
        "p_value": decision.p_value,
        "detectable_drop": gate.detectable_drop(cases),
        "stopped_early": stopped_early,
        "culprit": culprit,
        "costs": cost_changes(cases, gate.rules.confidence),
    }
    report = unjudged(replace(heading, rules=gate.rules), decision.verdict, decision.cause, cases, proposed)
    return report.model_copy(update=findings)


def _named(change: Change, models: Sequence[str]) -> Change:
    """A part of a model that introduces itself by that part's name, as a server does, is told in its own words."""
    names = [each.removeprefix(f"{change.what} ") for each in models if each.startswith(f"{change.what} ")]
    return change.model_copy(update={"summary": " → ".join(names)}) if len(names) == 2 else change


def _proposal_notes(found: Measurements) -> Iterator[str]:
    if found.dropped:
        yield f"The change drops {found.dropped} of the base's cases; they count until it is merged."
    theirs = {case.id: case.head.score for case in found.gating.cases if case.head and case.head.measured}
    own = {
        case.id: case.head.score for case in found.proposed if case.head and case.head.measured and case.id in theirs
    }
    if own:
        yield (
            f"The change edits how {len(own)} of the cases are measured. It scores {fmean(theirs.values()):.1%} "
            f"by the base's expectations, which decide, and {fmean((theirs | own).values()):.1%} by its own."
        )
