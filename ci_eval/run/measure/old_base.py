"""Before a base's old replies decide, a few are asked again, in case the provider has changed since."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ci_eval.cache import digest
from ci_eval.errors import ProviderError
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import fingerprint
from ci_eval.results import CaseReport, CaseResult, PartKind, Verdict
from ci_eval.run.measure.case_runner import CaseRunner
from ci_eval.run.measure.suite_run import CaseSet, SuiteRun
from ci_eval.suites.base import Subject

_FEWEST_ASKED, _SHARE_ASKED = 5, 0.1
# By luck alone, about one failing case in six passes when it is asked again.
_SHARE_RISEN, _RISE = 1 / 3, 0.1


def has_old_base(run: SuiteRun, runner: CaseRunner, started: float) -> bool:
    """Whether the base was first sampled by an earlier run than the change. A rerun gets the same answer."""

    def first(key: str) -> float:
        return float(runner.context.cache.fetch("first-sampled", key, lambda: started))

    # A base whose variables are new to the cache still has old replies for the cases that kept theirs.
    times = {
        side: (first(_without_variables(each)), first(digest("whole", fingerprint(each.parts))))
        for side, each in run.case_set.subjects.items()
    }
    return "base" in times and times["base"][0] < times["head"][1]


def has_declined(run: SuiteRun, cases: Sequence[CaseReport], runner: CaseRunner) -> bool:
    """Before a block: whether the base, sampled today, fails enough of the broken cases to undo the verdict."""
    places = [place for place, case in enumerate(cases) if case.broke]
    runner.context.announce(f"{run.name}: checking the cached base on {len(places)} broken cases")
    results = runner.attempt_all([run.case_set.request("base", place, _today(run)) for place in places])
    today, worse = list(cases), 0
    for place, result in zip(places, results, strict=True):
        if result.measured and result.score < (cases[place].pair or (0,))[0]:
            today[place] = today[place].model_copy(update={"base": result, "redraws": ()})
            worse += 1
    # About as many cases break by luck as are fixed by it, and those may fail again with no drift at all.
    lucky = sum(case.fixed for case in cases)
    # These samples only raise the alarm. Judging by them would be biased, as only the broken cases got a second try.
    return worse > lucky + math.sqrt(lucky) and run.gate.decide(today).verdict is not Verdict.REGRESSED


def may_have_improved(run: SuiteRun, cases: Sequence[CaseReport], runner: CaseRunner) -> bool:
    """Before a pass: whether another model serves the base today, or its worst cases do better.

    Raises `ProviderError` if that cannot be told.
    """
    model = run.case_set.subjects["base"].model
    paired = sorted(
        ((_lowest(case.base), _lowest(case.head)), place)
        for place, case in enumerate(cases)
        if case.base and case.head and case.pair
    )
    # A base with full marks cannot have improved, and so hides no drop.
    if not (model and model.endpoints and paired and paired[0][0][0] < 1):
        return False
    asked = paired[: max(_FEWEST_ASKED, round(_SHARE_ASKED * len(paired)))]
    runner.context.announce(f"{run.name}: checking the cached base on {len(asked)} cases")
    first, *others = (run.case_set.request("base", place, _today(run)) for _, place in asked)
    result, is_retired = runner.attempt(first)
    if is_retired:
        return False
    results = [result, *runner.attempt_all(others)]
    served_then = {name for case in cases if case.base for name in case.base.served}
    if served_then and any(name not in served_then for each in results for name in each.served):
        return True
    failing = [(old, new) for ((old, _), _), new in zip(asked, results, strict=True) if old < 1]
    lost = [new for _, new in failing if not new.measured]
    risen, enough = sum(_lowest(new) > old + _RISE for old, new in failing), _SHARE_RISEN * len(failing)
    if risen < enough <= risen + len(lost):
        raise ProviderError(lost[0].reason)
    return risen >= enough


def as_of_today(run: SuiteRun) -> CaseSet:
    """The same cases, with new samples wherever a side replayed the base's old replies."""
    results = [(case.base, case.head) for case in run.case_reports() if case.base and case.head]
    # No two calls take the very same time.
    shares_replies = any(base.cost.calls and base.cost == head.cost for base, head in results)
    head = run.case_set.samples["head"]
    today = _today(run)
    return replace(
        run.case_set, samples={"base": today, "head": replace(head, draw=today.draw) if shares_replies else head}
    )


def _lowest(result: CaseResult) -> float:
    return min([result.score, *(check.score for check in result.checks.values())])


def _today(run: SuiteRun) -> SampleId:
    sample, change = run.case_set.samples["base"], fingerprint(run.case_set.subjects["head"].parts)
    # Replies of an endpoint whose watched files have changed since are not today's.
    return sample.today(digest(change, sample.watched) if sample.watched else change)


def _without_variables(subject: Subject) -> str:
    return fingerprint(part for part in subject.parts if part.kind is not PartKind.VARIABLES)
