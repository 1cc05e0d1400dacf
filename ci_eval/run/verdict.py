"""Builds every suite's report, and decides what it means when a base cannot run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ci_eval.gate.checks import SuiteGate
from ci_eval.gate.costs import cost_changes
from ci_eval.gate.decision import Decision
from ci_eval.gate.gaps import commonest_reason, too_few
from ci_eval.gate.pooling import Pool
from ci_eval.gate.scores import has_base, score_cases, score_groups
from ci_eval.github.history import BaselineScores, History
from ci_eval.results import CaseReport, Change, Outcome, PartKind, SuiteReport, Verdict
from ci_eval.run.measure.measurements import Measurements
from ci_eval.run.plan.planned import Absence, Alone, Compare, Final, Heading, MissingBase, Propose
from ci_eval.run.recorded import pair_with_record, rules_for_record
from ci_eval.run.selection import CaseSelection
from ci_eval.run.sharing import Sharing

ONLY_THE_YARDSTICK = "Only what measures this suite changed, and that counts once merged."
_PART_OF_A_RUN = "This is one shard's part; `ci-eval merge` gives the verdict."
_NEW_CELL = MissingBase(Absence.NEW, "This cell of the grid is new.")
_LACKS_SAMPLES = (
    "The score fell, and the fresh samples that would tell why could not all be drawn; raise the budget if it was "
    "spent, and run again."
)
_REMEASURED = "The provider may have changed since the base was cached, so the base was measured again."


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What a verdict may depend on besides the suite's measurements. The functions are called only with no baseline."""

    selection: CaseSelection
    uncommitted: Callable[[], Sequence[str]]  # the files that the change used and did not commit
    history: Callable[[], History]


def reports_of(found: Sequence[Measurements | Final], run: Circumstances) -> tuple[SuiteReport, ...]:
    suites = [_report_of(each, run) for each in found]
    compared = {
        n: each for n, each in enumerate(found) if isinstance(each, Measurements) and isinstance(each.planned, Compare)
    }
    if run.selection.shard:
        return tuple(suites)
    pools = Sharing({number: each.planned.heading for number, each in compared.items()}).pools
    return _with_pools(suites, pools, {number: each.gate for number, each in compared.items()})


def judge_stored(suites: Sequence[SuiteReport], *, had_base: bool = True) -> tuple[SuiteReport, ...]:
    """Judge results that can be neither stopped early nor sampled again. A suite with no cases stays as it is."""
    sharing = Sharing({number: Heading.of(suite) for number, suite in enumerate(suites) if has_base(suite.cases)})
    absence = Absence.NEW if had_base else Absence.NOT_GIVEN

    def gate_of(suite: SuiteReport) -> SuiteGate:
        rules = suite.gate.model_copy(update={"early_stop": False, "resample": False})
        return SuiteGate(rules, sharing.allowance(Heading.of(suite)), sum(not case.skipped for case in suite.cases))

    def judge(suite: SuiteReport, gate: SuiteGate) -> SuiteReport:
        heading = Heading.of(suite)
        missing = None if has_base(suite.cases) else MissingBase(absence, suite.cause)
        gate, decision = _decide(heading, gate, suite.cases, missing, CaseSelection())
        report = _judged(heading, gate, decision, suite.cases, suite.proposed, suite.stopped_early, suite.culprit)
        return report.model_copy(update={"request_diff": suite.request_diff})

    gates = dict(enumerate(map(gate_of, suites)))
    judged = [judge(suite, gates[number]) if suite.cases else suite for number, suite in enumerate(suites)]
    return _with_pools(judged, sharing.pools, gates)


def _report_of(found: Measurements | Final, run: Circumstances) -> SuiteReport:
    if isinstance(found, Final):
        return unjudged(found.heading, found.verdict, found.cause)
    gating, heading = found.gating, found.planned.heading
    notes = (*heading.notes, *[_REMEASURED] * gating.base_was_remeasured, *found.notes, *_proposal_notes(found))
    heading = replace(heading, notes=notes, changes=tuple(_named(each, found.models) for each in heading.changes))
    if isinstance(found.planned, Propose):
        scores = [case.head.score for case in found.proposed if case.head and case.head.measured]
        if found.edits_all and scores and not any(scores):
            reason = commonest_reason(found.proposed, Outcome.FAILED)
            cause = f"The change edits how every case is measured, and then scores 0. The commonest failure: {reason}"
            return unjudged(heading, Verdict.UNMEASURED, cause, proposed=found.proposed)
        return unjudged(heading, Verdict.SKIPPED, ONLY_THE_YARDSTICK, proposed=found.proposed)
    missing, is_share = _missing_base(found), run.selection.shard is not None
    cases: Sequence[CaseReport] = [head_only(case) for case in gating.cases] if missing else gating.cases
    lacking = missing or (_NEW_CELL if heading.is_candidate else None)
    if lacking and lacking.absence is not Absence.NOT_GIVEN and (files := run.uncommitted()):
        cause = (
            f"There is no baseline, and the next change would have none either, as `{files[0]}` is not committed; "
            f"commit it, and do not write it in a workflow. {lacking.cause}"
        )
        return unjudged(heading, Verdict.UNMEASURED, cause, () if is_share else cases)
    gate, decision = _decide(heading, found.gate, cases, missing, run.selection)
    is_broken = missing is not None and missing.absence is Absence.BROKEN and not heading.is_candidate
    if is_broken and decision.verdict is Verdict.NO_BASELINE and (record := run.history().record_of(heading.base_name)):
        heading, gate, cases, decision = _against_record(record, heading, gate, cases, decision.cause)
        if is_share and not has_base(cases):  # from its cases alone, the merge would take the suite for a new one
            return unjudged(heading, decision.verdict, decision.cause)
    elif decision.verdict in (Verdict.PASSED, Verdict.INCONCLUSIVE) and (doubt := _doubt(found)):
        decision = Decision(Verdict.UNMEASURED, doubt)
    has_failed = decision.verdict is Verdict.UNMEASURED and any(case.errored for case in cases)
    if is_share and not has_failed and decision.verdict is not Verdict.NO_BASELINE:
        decision = replace(decision, verdict=Verdict.INCONCLUSIVE, cause=_PART_OF_A_RUN)
    culprit = gating.culprit and _named(gating.culprit, found.models)
    report = _judged(heading, gate, decision, cases, found.proposed, gating.stopped_early, culprit)
    # A share keeps the gate as it is configured, which is the one that the whole has to pass.
    rules = heading.rules if is_share else report.gate
    return report.model_copy(update={"revision": found.revision, "gate": rules, "request_diff": gating.request_diff})


def _decide(
    heading: Heading,
    gate: SuiteGate,
    cases: Sequence[CaseReport],
    missing: MissingBase | None,
    selection: CaseSelection,
) -> tuple[SuiteGate, Decision]:
    """A candidate has to earn its green as any new cell does. Its comparison is then advice."""
    if missing:
        return gate, _without_base(gate, cases, missing, selection)
    if heading.is_candidate:
        alone = _without_base(gate, list(map(head_only, cases)), _NEW_CELL, selection)
        if alone.verdict is not Verdict.NO_BASELINE:
            return gate, alone
        gate = replace(gate, rules=gate.rules.model_copy(update={"advisory": True}))
    return gate, gate.decide(cases)


def _doubt(found: Measurements) -> str | None:
    """Why a comparison that found no regression is still not green."""
    if reason := found.gating.base_is_unchecked:
        return f"The base's replies are from an earlier run, and could not be checked against today's: {reason}."
    return _LACKS_SAMPLES if found.gate.wants_redraw(found.gating.cases) else None


def _against_record(
    record: BaselineScores, heading: Heading, gate: SuiteGate, cases: Sequence[CaseReport], why: str
) -> tuple[Heading, SuiteGate, Sequence[CaseReport], Decision]:
    scores = f"the scores that the history has of commit `{record.commit[:7]}`"
    if not (paired := pair_with_record(cases, record)):
        cause = f"{why} Most cases are not among {scores}; fix the base first, and edit the cases in a later change."
        return heading, gate, cases, Decision(Verdict.UNMEASURED, cause)
    note = f"{why} So {len(paired)} of {len(cases)} cases are compared with {scores}."
    gate = SuiteGate(rules_for_record(gate.rules), gate.allowance, len(paired))
    return replace(heading, rules=gate.rules, notes=(*heading.notes, note)), gate, paired, gate.decide(paired)


def _with_pools(
    suites: Sequence[SuiteReport], pools: Sequence[Sequence[int]], gates: Mapping[int, SuiteGate]
) -> tuple[SuiteReport, ...]:
    """Where a pool regresses and none of its members does, those whose score fell are to blame."""
    judged = list(suites)
    for numbers in pools:
        if any(judged[number].verdict is Verdict.REGRESSED for number in numbers):
            continue
        # One that stopped early did so for how its cases fell, so they are no fair sample.
        whole = {number: judged[number].cases for number in numbers if not judged[number].stopped_early}
        pool = Pool.of(whole, [gates[number] for number in numbers])
        if (decision := pool.decide()).verdict is not Verdict.REGRESSED:
            if not pool.wants_redraw() or any(judged[number].blocks for number in numbers):
                continue
            decision = Decision(Verdict.UNMEASURED, _LACKS_SAMPLES)
        cause = f"{decision.cause} That is over the {len(whole)} suites that share this change, taken together."
        for number in [number for number in whole if (judged[number].delta or 0) < 0] or whole:
            judged[number] = overruled(judged[number], decision.verdict, cause)
    return tuple(judged)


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


def _without_base(
    gate: SuiteGate, cases: Sequence[CaseReport], missing: MissingBase, selection: CaseSelection
) -> Decision:
    """A whole suite that scores 0 is never green. Where a base was given, it must also be measured in full."""
    decision, had_base = gate.decide_alone(cases), missing.absence is not Absence.NOT_GIVEN
    if decision.verdict is not Verdict.NO_BASELINE:
        return replace(decision, cause=decision.cause or missing.cause)
    lost = [case for case in cases if case.errored]
    failing = [case for case in cases if case.must_pass and case.head and case.head.outcome is Outcome.FAILED]
    if had_base and lost:
        fault = f"{len(lost)} of its cases could not be measured: {commonest_reason(lost, Outcome.ERRORED)}"
    elif selection.is_whole and not any(case.head and case.head.score for case in cases):
        first_line = commonest_reason(cases, Outcome.FAILED).splitlines()[0].rstrip(".")
        fault = f"it scores 0. The commonest failure: {first_line}."
    elif had_base and failing:
        return Decision(Verdict.REGRESSED, f"The case {failing[0].id} must pass, and fails. {missing.cause}")
    else:
        return replace(decision, cause=missing.cause)
    return Decision(Verdict.UNMEASURED, f"The change has no baseline, and {fault} {missing.cause}")


def _judged(
    heading: Heading,
    gate: SuiteGate,
    decision: Decision,
    cases: Sequence[CaseReport],
    proposed: Sequence[CaseReport],
    stopped_early: bool,
    culprit: Change | None,
) -> SuiteReport:
    findings = {
        **score_cases(cases, gate, has_base(cases), stopped_early),
        "groups": score_groups(cases, gate, decision, stopped_early=stopped_early),
        "checks": gate.check_reports(cases),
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
