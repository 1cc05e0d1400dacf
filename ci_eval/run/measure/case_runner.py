"""Runs one subject on one case, and turns every expected error into an `errored` result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ci_eval.errors import BudgetExhausted, CiEvalError, ProviderError, SandboxError
from ci_eval.models.sample_id import SampleId
from ci_eval.results import CaseResult, Outcome
from ci_eval.run.measure.resources import OpenResources
from ci_eval.suites.base import Case, Evaluator, Subject
from ci_eval.suites.checks import with_checks
from ci_eval.threads import in_order

T = TypeVar("T")

# Ten thousand cases have to fit in memory and in one page. Rerunning one case gives all of it.
_KEPT = {"output": 20_000, "reason": 2_000, "log": 4_000}
# Replies that may turn out not to be needed, if set-up fails or the suite stops early. They stay in the cache.
_MOST_AHEAD = 128


@dataclass(frozen=True)
class CaseRequest:
    evaluator: Evaluator
    case: Case
    subject: Subject
    sample: SampleId


class CaseRunner:
    def __init__(self, resources: OpenResources) -> None:
        self.resources = resources
        self.context = resources.context

    def attempt(self, request: CaseRequest) -> tuple[CaseResult, bool]:
        """The result, and whether it is an error that only an edit to the config can cure."""
        try:
            self.context.budget.check()
            responder = self.resources.responder(request.subject)
            run = partial(request.evaluator.run, request.case, request.subject, responder, request.sample)
            result = self.context.pool.again_if_lost(run)
            return self.trim(with_checks(result, request.case)), False
        except CiEvalError as error:
            return self._errored(error), isinstance(error, ProviderError) and error.lasting

    def attempt_all(self, requests: Sequence[CaseRequest]) -> list[CaseResult]:
        results: dict[int, CaseResult] = {}
        self.side_by_side(lambda n: results.update({n: self.attempt(requests[n])[0]}), range(len(requests)))
        return [results.get(index) or self.unfinished() for index in range(len(requests))]

    def side_by_side(self, work: Callable[[T], None], items: Sequence[T]) -> None:
        """On enough threads that neither the models nor the jobs wait for one. It returns soon after the run stops."""
        threads = self.resources.calls_in_flight + 2 * self.context.options.jobs

        def during_set_up() -> int:
            """Cases with a reply are waiting for a job then, and the model would have nothing to do."""
            return min(_MOST_AHEAD, int(self.context.pool.seconds_setting_up) * self.resources.calls_in_flight)

        with suppress(BudgetExhausted):
            list(in_order(work, items, threads, budget=self.context.budget, extra_items=during_set_up))

    def unfinished(self) -> CaseResult:
        return self._errored(SandboxError("the case did not finish"))

    def trim(self, result: CaseResult) -> CaseResult:
        if self.context.options.full_logs:
            return result
        long = {name: text for name, limit in _KEPT.items() if len(text := getattr(result, name)) > limit}
        halves = {name: _KEPT[name] // 2 for name in long}
        cut = {name: f"{text[: halves[name]]}\n[…]\n{text[-halves[name] :]}" for name, text in long.items()}
        return result.model_copy(update=cut) if cut else result

    def _errored(self, error: CiEvalError) -> CaseResult:
        return self.trim(CaseResult(outcome=Outcome.ERRORED, reason=self.resources.explain(error), log=error.log))
