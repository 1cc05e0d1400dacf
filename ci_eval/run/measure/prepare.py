"""Gets each planned suite ready to run. Whatever can fail without money being spent fails here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ci_eval.cache import Cache
from ci_eval.errors import BudgetExhausted, CiEvalError, ConfigError, MissingKeyError, Outage, SandboxError, SetupError
from ci_eval.models.cache_migration import state_of_plain_samples
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Verdict
from ci_eval.run.measure.resources import OpenResources
from ci_eval.run.measure.suite_run import CaseSet, SideName
from ci_eval.run.plan.planned import Absence, Alone, Compare, Final, MissingBase, PlannedSuite, Propose, Runnable
from ci_eval.run.request import RunRequest
from ci_eval.run.selection import CaseSelection
from ci_eval.suites.base import Case, Evaluator, Subject, Suite


@dataclass(frozen=True)
class ReadySuite:
    planned: Runnable
    gating: CaseSet
    # The cases that the change adds or edits, on its own yardstick.
    proposed: CaseSet
    edits_all: bool = False  # those are all that it has, in the other shards too


def prepare(entries: Sequence[PlannedSuite], resources: OpenResources, request: RunRequest) -> list[ReadySuite | Final]:
    """Raises `ConfigError` for the change's own bad input."""
    entries = [each if isinstance(each, Final) else _with_models(each, resources, request) for each in entries]
    if not all(isinstance(each, Final) for each in entries):
        try:
            resources.context.sandbox.check()
        except SandboxError as error:
            return [each if isinstance(each, Final) else _unmeasured(each, error, resources) for each in entries]
    return find_cases(entries, resources, request)


def find_cases(
    entries: Sequence[PlannedSuite], resources: OpenResources, request: RunRequest
) -> list[ReadySuite | Final]:
    """The part of `prepare` that needs no key."""

    def ready(entry: Runnable) -> ReadySuite | Final:
        try:
            return _ready(entry, resources, request)
        except (SetupError, SandboxError, BudgetExhausted) as error:
            return _unmeasured(entry, error, resources)

    resources.open_evaluators([suite for each in entries if not isinstance(each, Final) for suite in _suites(each)])
    prepared = [each if isinstance(each, Final) else ready(each) for each in entries]
    sets = [part for each in prepared if isinstance(each, ReadySuite) for part in (each.gating, each.proposed)]
    found = {case.id for part in sets for case in (*part.cases, *part.settled)}
    if sets and (missing := [name for name in request.cases if name not in found]):
        raise ConfigError(f"there is no case `{missing[0]}`; take its id from report.json or the comment")
    return prepared


def _with_models(entry: Runnable, resources: OpenResources, request: RunRequest) -> PlannedSuite:
    try:
        resources.responder(entry.head.subject)
        if isinstance(entry, Compare):
            try:
                with suppress(ConfigError, SetupError):  # a download that failed once is no lasting fault of the base
                    resources.responder(entry.base.subject)
                resources.responder(entry.base.subject)
            except (ConfigError, SetupError) as error:
                if not _is_own_fault(error, resources):
                    raise
                return _without_base(entry, error)
    except MissingKeyError:
        if isinstance(entry, Propose):
            return entry  # it can still be validated
        if request.keyless_advice is None:
            raise
        cause = f"This suite needs a key, and this run has none. {request.keyless_advice}"
        return Final(entry.heading, Verdict.UNMEASURED, cause)
    except ConfigError:
        raise
    except CiEvalError as error:
        return _unmeasured(entry, error, resources)
    return entry


def _suites(entry: Runnable) -> Iterator[Suite]:
    if not isinstance(entry, Alone):
        yield entry.base.suite
    if isinstance(entry, Alone) or entry.base.suite.yardstick != entry.head.suite.yardstick:
        yield entry.head.suite


def _ready(entry: Runnable, resources: OpenResources, request: RunRequest) -> ReadySuite:
    def arrange(suite: Suite, cases: Sequence[Case], subjects: dict[SideName, Subject]) -> CaseSet:
        if checks := suite.options.checks:
            cases = [replace(case, checks=(*checks, *case.checks)) for case in cases]
        return _arrange(resources.evaluator(suite), cases, suite.options.seed, subjects, samples, request.selection)

    samples = _samples(entry, resources.context.cache)
    # On its own cases, the change has those cases' own variables.
    head: dict[SideName, Subject] = {"head": entry.head.subject.on_cases_of(None)}
    if isinstance(entry, Alone):
        cases = resources.evaluator(entry.head.suite).cases
        return ReadySuite(entry, arrange(entry.head.suite, cases, head), arrange(entry.head.suite, (), head))
    try:
        cases = _base_evaluator(entry, resources).cases
        if isinstance(entry, Compare):
            _render_all(resources.evaluator(entry.base.suite), cases, entry.base.subject)
    except (ConfigError, SetupError) as error:
        if not _is_own_fault(error, resources):
            raise
        # This raises in turn if the change shares the fault.
        return _ready(_without_base(entry, error), resources, request)
    both: dict[SideName, Subject] = {"base": entry.base.subject, "head": entry.head.subject}
    gating = (
        arrange(entry.base.suite, cases, both) if isinstance(entry, Compare) else arrange(entry.base.suite, (), head)
    )
    *_, own = _suites(entry)
    known = {case.id: case.fingerprint for case in cases}
    own_cases = resources.evaluator(own).cases
    fresh = [case for case in own_cases if known.get(case.id) != case.fingerprint]
    keeps_one = sum(not case.settled for case in fresh) < sum(not case.settled for case in own_cases)
    return ReadySuite(entry, gating, arrange(own, fresh, head), edits_all=not (keeps_one or request.cases))


def _samples(entry: Runnable, cache: Cache) -> dict[SideName, SampleId]:
    base, head = (entry.head if isinstance(entry, Alone) else entry.base).sample, entry.head.sample
    plain = state_of_plain_samples(cache, entry.heading.name, base.watched)
    base, head = (replace(each, watched="") if each.watched == plain else each for each in (base, head))
    return {"base": base, "head": head}


def _base_evaluator(entry: Compare | Propose, resources: OpenResources) -> Evaluator:
    try:
        return resources.evaluator(entry.base.suite)
    except SetupError:
        # A download that failed once is no lasting fault of the base.
        resources.evaluator(entry.head.suite)
        resources.open_evaluators([entry.base.suite])
        return resources.evaluator(entry.base.suite)


def _arrange(
    evaluator: Evaluator,
    cases: Sequence[Case],
    seed: int,
    subjects: dict[SideName, Subject],
    samples: dict[SideName, SampleId],
    selection: CaseSelection,
) -> CaseSet:
    ordered = selection.choose(cases, seed)
    _render_all(evaluator, ordered, subjects["head"])
    return CaseSet(
        evaluator=evaluator,
        cases=tuple(case for case in ordered if case.settled is None),
        settled=tuple(case for case in ordered if case.settled is not None),
        subjects=subjects,
        samples=samples,
    )


def _render_all(evaluator: Evaluator, cases: Sequence[Case], subject: Subject) -> None:
    for case in cases:
        if case.settled is None:
            evaluator.prompts(case, subject)


def _is_own_fault(error: CiEvalError, resources: OpenResources) -> bool:
    """Whether it shows the base to be broken. A change can withhold a key by editing its workflow."""
    is_withheld = isinstance(error, SetupError) and resources.context.trust.withholds_grants
    return not (is_withheld or isinstance(error, MissingKeyError | Outage))


def _without_base(entry: Compare | Propose, error: CiEvalError) -> Alone:
    return Alone(entry.heading, entry.head, MissingBase(Absence.BROKEN, f"The base cannot run: {error}."))


def _unmeasured(entry: Runnable, error: CiEvalError, resources: OpenResources) -> Final:
    log = error.log.strip()[-3000:]
    notes = (*entry.heading.notes, f"The set-up left a log.\n{log}") if log else entry.heading.notes
    cause = f"Nothing could be measured: {resources.explain(error).rstrip('.')}."
    return Final(replace(entry.heading, notes=notes), Verdict.UNMEASURED, cause)
