"""Brings a trial that has run to its final report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean

from ci_eval.gate.judge import judge_suite
from ci_eval.results import CaseReport, Change, SuiteReport, Verdict
from ci_eval.run import follow_up
from ci_eval.run.execute import execute
from ci_eval.run.lab import Lab
from ci_eval.run.request import Progress
from ci_eval.run.trial import Trial


def conclude(trial: Trial, lab: Lab, progress: Progress, *, base_is_old: bool) -> SuiteReport:
    """The report of the cases that gate."""
    assert trial.gate
    if "base" not in trial.subjects:
        return _judged(trial, trial.case_reports(lab)) if trial.subjects else trial.report
    report = _judged(trial, follow_up.redraw(trial, lab))
    if report.verdict is Verdict.UNMEASURED and "base" in trial.retired and "head" not in trial.retired:
        del trial.subjects["base"]
        trial.report = trial.report.model_copy(update={"cause": f"The base cannot run: {trial.retired['base']}."})
        return _judged(trial, trial.case_reports(lab))
    if report.verdict is not Verdict.REGRESSED or not trial.gate.rules.resample:
        return report
    if base_is_old and (draw := follow_up.drifted_draw(trial, report.cases, lab)):
        note = "The cached base no longer answers as it did, so it was measured afresh."
        trial.report = trial.report.model_copy(update={"notes": (*trial.report.notes, note)})
        trial.draws["base"] = draw
        trial.forget("base")
        execute([trial], lab, progress)
        return conclude(trial, lab, progress, base_is_old=False)
    return report.model_copy(update={"culprit": follow_up.find_culprit(trial, report.cases, lab)})


def with_proposal(report: SuiteReport, trial: Trial, lab: Lab) -> SuiteReport:
    if trial.proposal is None:
        return report
    proposed = trial.proposal.case_reports(lab)
    kept = {case.id for case in trial.proposal.bench.cases}
    dropped = sum(case.id not in kept for case in trial.bench.cases)
    notes = (*report.notes, *_proposal_notes(report.cases, proposed, dropped))
    return report.model_copy(update={"proposed": tuple(proposed), "notes": notes})


def name_servers(report: SuiteReport, trial: Trial, lab: Lab) -> SuiteReport:
    """A server is known by its hash, and that only once it has been obtained."""
    models = [lab.model(subject.model) for subject in trial.subjects.values()]
    summary = " → ".join(model.description.removeprefix("llm-ls ") for model in models if model)

    def named(change: Change) -> Change:
        return change.model_copy(update={"summary": summary}) if change.what == "llm-ls" and summary else change

    culprit = report.culprit and named(report.culprit)
    return report.model_copy(update={"changes": tuple(map(named, report.changes)), "culprit": culprit})


def _judged(trial: Trial, cases: Sequence[CaseReport]) -> SuiteReport:
    assert trial.gate
    facts = {
        "cases": tuple(cases),
        "stopped_early": trial.stopped_after is not None,
        "notes": (*trial.report.notes, *trial.bench.notes),
    }
    return judge_suite(trial.report.model_copy(update=facts), trial.gate, has_base="base" in trial.subjects)


def _proposal_notes(gating: Sequence[CaseReport], proposed: Sequence[CaseReport], dropped: int) -> Iterator[str]:
    if dropped:
        yield f"The change drops {dropped} of the base's cases; they count until it is merged."
    theirs = {case.id: case.head.score for case in gating if case.head and case.head.measured}
    own = {case.id: case.head.score for case in proposed if case.head and case.head.measured and case.id in theirs}
    if own:
        yield (
            f"The change edits how {len(own)} of the cases are measured. It scores {fmean(theirs.values()):.1%} "
            f"by the base's expectations, which decide, and {fmean((theirs | own).values()):.1%} by its own."
        )
