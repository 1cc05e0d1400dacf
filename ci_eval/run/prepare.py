"""Gets each planned suite ready to run. Whatever can fail without money being spent fails here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_eval.cache import digest
from ci_eval.errors import BudgetExhausted, CiEvalError, ConfigError, MissingKeyError, SandboxError, SetupError
from ci_eval.gate.decision import Gate
from ci_eval.gate.judge import allowance
from ci_eval.results import SuiteReport, Verdict
from ci_eval.run.lab import Lab
from ci_eval.run.plan import Entry, Mode
from ci_eval.run.request import DEFAULT_DRAW, RunRequest
from ci_eval.run.trial import SideName, Trial
from ci_eval.suites.base import Case, Evaluator, Subject, Suite


def prepare(entries: Sequence[Entry], lab: Lab, request: RunRequest) -> list[Trial | SuiteReport]:
    """For each entry, a trial to run or its final report. Raises `ConfigError` for the change's own bad input."""
    entries = [_with_models(entry, lab, request) for entry in entries]
    if any(entry.mode for entry in entries):
        try:
            lab.context.sandbox.check()
        except SandboxError as error:
            return [_unmeasured(entry, error, lab) if entry.mode else entry.report for entry in entries]
    return arrange_trials(entries, lab, request)


def arrange_trials(entries: Sequence[Entry], lab: Lab, request: RunRequest) -> list[Trial | SuiteReport]:
    """The part of `prepare` that needs no key."""
    lab.open_benches([suite for entry in entries for suite in _suites_needed(entry)])
    prepared = [_prepare(entry, lab, request) if entry.mode else entry.report for entry in entries]
    trials = [each for each in prepared if isinstance(each, Trial)]
    _check_case_names(trials, request.cases)
    compared = [trial.report.gate for trial in trials if "base" in trial.subjects]
    for trial in trials:
        rules = trial.report.gate
        # Fresh samples of a base that has drifted are no longer the base that is being compared with.
        is_partial = bool(request.shard or request.cases or request.draw != DEFAULT_DRAW)
        rules = rules.model_copy(
            update={
                "early_stop": rules.early_stop and not (is_partial or request.exhaustive),
                "resample": rules.resample and not is_partial,
                # A known good answer that fails is a fault of the suite, and a self-check has to say so.
                "floor": 1.0 if request.use_reference else rules.floor,
            }
        )
        trial.gate = Gate(rules, allowance(rules, compared), len(trial.cases))
    return prepared


def _with_models(entry: Entry, lab: Lab, request: RunRequest) -> Entry:
    if entry.mode is None or entry.head is None:
        return entry
    try:
        lab.model(entry.head.model)
        if entry.mode is Mode.COMPARE and entry.base:
            try:
                lab.model(entry.base.model)
            except ConfigError as error:
                # A change can withhold a key by editing its workflow, so that must not free it from its base.
                if isinstance(error, MissingKeyError):
                    raise
                return _without_base(entry, error)
    except MissingKeyError as error:
        if entry.mode is Mode.PROPOSE:
            return entry  # it can still be validated
        if request.keyless_advice is None:
            raise
        cause = f"This suite needs a key, and this run has none. {request.keyless_advice}"
        return Entry(report=_unmeasured(entry, error, lab).model_copy(update={"cause": cause}))
    except ConfigError:
        raise
    except CiEvalError as error:
        return Entry(report=_unmeasured(entry, error, lab))
    return entry


def _suites_needed(entry: Entry) -> list[Suite]:
    if entry.mode is None or entry.head_suite is None:
        return []
    if entry.mode is Mode.ALONE or entry.base_suite is None:
        return [entry.head_suite]
    is_same = entry.base_suite.yardstick == entry.head_suite.yardstick
    return [entry.base_suite] if is_same else [entry.base_suite, entry.head_suite]


def _prepare(entry: Entry, lab: Lab, request: RunRequest) -> Trial | SuiteReport:
    try:
        return _trial(entry, lab, request)
    except (SetupError, SandboxError, BudgetExhausted) as error:
        return _unmeasured(entry, error, lab)


def _trial(entry: Entry, lab: Lab, request: RunRequest) -> Trial:
    assert entry.head and entry.head_suite
    if entry.mode is Mode.ALONE or entry.base is None or entry.base_suite is None:
        bench = lab.bench(entry.head_suite)
        return _arrange(entry.report, bench, bench.cases, entry.head_suite, {"head": entry.head}, request)
    try:
        bench = _base_bench(entry.base_suite, entry.head_suite, lab)
        if entry.mode is Mode.COMPARE:
            _render_all(bench, bench.cases, entry.base)
    except (ConfigError, SetupError) as error:
        # This raises in turn if the change shares the fault.
        return _trial(_without_base(entry, error), lab, request)
    if entry.mode is Mode.COMPARE:
        subjects: dict[SideName, Subject] = {"base": entry.base, "head": entry.head}
        trial = _arrange(entry.report, bench, bench.cases, entry.base_suite, subjects, request)
    else:
        trial = Trial(report=entry.report, bench=bench, cases=(), subjects={}, draws={})
    if entry.base_suite.yardstick != entry.head_suite.yardstick:
        own = lab.bench(entry.head_suite)
        known = {case.id: case.fingerprint for case in bench.cases}
        fresh = [case for case in own.cases if known.get(case.id) != case.fingerprint]
        trial.proposal = _arrange(entry.report, own, fresh, entry.head_suite, {"head": entry.head}, request)
    return trial


def _base_bench(base: Suite, head: Suite, lab: Lab) -> Evaluator:
    try:
        return lab.bench(base)
    except SetupError:
        # A download that failed once is no lasting fault, and must not earn the change a `no-baseline`.
        lab.bench(head)
        lab.open_benches([base])
        return lab.bench(base)


def _arrange(
    report: SuiteReport,
    bench: Evaluator,
    cases: Sequence[Case],
    suite: Suite,
    subjects: dict[SideName, Subject],
    request: RunRequest,
) -> Trial:
    # By hash, so that adding a case leaves the others in their order.
    ordered = sorted(cases, key=lambda case: (case.settled is not None, digest(suite.options.seed, case.id)))
    if request.shard:
        ordered = ordered[request.shard.index - 1 :: request.shard.count]
    if request.cases:
        ordered = [case for case in ordered if case.id in request.cases]
    _render_all(bench, ordered, subjects["head"])
    return Trial(
        report=report,
        bench=bench,
        cases=[case for case in ordered if case.settled is None],
        settled=[case for case in ordered if case.settled is not None],
        subjects=subjects,
        draws={"base": DEFAULT_DRAW, "head": request.draw},
    )


def _render_all(bench: Evaluator, cases: Sequence[Case], subject: Subject) -> None:
    for case in cases:
        if case.settled is None:
            bench.prompts(case, subject)


def _without_base(entry: Entry, error: CiEvalError) -> Entry:
    report = entry.report.model_copy(update={"cause": f"The base cannot run: {error}."})
    return replace(entry, mode=Mode.ALONE, base=None, report=report)


def _unmeasured(entry: Entry, error: CiEvalError, lab: Lab) -> SuiteReport:
    reason = lab.explain(error).rstrip(".")
    log = error.log.strip()[-3000:] if isinstance(error, SetupError) else ""
    notes = (*entry.report.notes, f"The end of the set-up log:\n{log}") if log else entry.report.notes
    cause = f"Nothing could be measured: {reason}."
    return entry.report.model_copy(update={"verdict": Verdict.UNMEASURED, "cause": cause, "notes": notes})


def _check_case_names(trials: Sequence[Trial], names: Sequence[str]) -> None:
    parts = [part for trial in trials for part in (trial, trial.proposal) if part]
    found = {case.id for part in parts for case in (*part.cases, *part.settled)}
    if trials and (missing := [name for name in names if name not in found]):
        raise ConfigError(f"there is no case `{missing[0]}`; take its id from report.json or the comment")
