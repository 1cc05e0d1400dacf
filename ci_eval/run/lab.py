"""The benches and models of one run: each opened once, shared between suites, and closed at the end."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, CiEvalError, ConfigError, ProviderError, SandboxError, SetupError
from ci_eval.models.base import Model, ModelSpec
from ci_eval.results import CaseResult, Outcome
from ci_eval.run.threads import run_all
from ci_eval.suites.base import Case, Evaluator, Subject, Suite

# Ten thousand cases have to fit in memory and in one page. Rerunning one case gives all of it.
_KEPT = {"output": 20_000, "reason": 2_000, "log": 4_000}


@dataclass(frozen=True)
class Errand:
    """One subject on one case."""

    bench: Evaluator
    case: Case
    subject: Subject
    draw: str


class Lab:
    def __init__(self, context: RunContext, stack: ExitStack) -> None:
        self.context = context
        self._stack = stack
        self._benches: dict[int, Evaluator | CiEvalError] = {}
        self._models: dict[str, Model] = {}
        self._names: dict[int, tuple[ModelSpec, str]] = {}
        self._opening = threading.Lock()
        self._calls_in_flight = 0

    @property
    def threads(self) -> int:
        """Enough that neither the models nor the jobs wait for a thread."""
        return self._calls_in_flight + 2 * self.context.options.jobs

    def open_benches(self, suites: Sequence[Suite]) -> None:
        wanted = {id(suite): suite for suite in suites if not self._is_open(suite)}
        run_all((partial(self._open, suite) for suite in wanted.values()), len(wanted), self.context.budget)

    def bench(self, suite: Suite) -> Evaluator:
        """Raises whatever kept it from opening."""
        if id(suite) not in self._benches:
            self.open_benches([suite])
        self.context.budget.check()
        opened = self._benches[id(suite)]
        if isinstance(opened, CiEvalError):
            raise opened
        return opened

    def model(self, spec: ModelSpec | None) -> Model | None:
        if spec is None or self.context.options.use_reference:
            return None
        with self._opening:
            if id(spec) not in self._names:
                endpoints = [endpoint.model_dump() for endpoint in spec.endpoints]
                self._names[id(spec)] = spec, digest(spec.name, dict(spec.settings), dict(spec.server), endpoints)
            # Sides with the same model share it, and so share its limit on calls in flight.
            name = self._names[id(spec)][1]
            if name not in self._models:
                self._models[name] = spec.open(self.context)
                self._stack.callback(self._models[name].close)
                self._calls_in_flight += spec.concurrency
            return self._models[name]

    def attempt(self, errand: Errand) -> tuple[CaseResult, bool]:
        """The result, and whether it is an error that only an edit to the config can cure."""
        try:
            self.context.budget.check()
            result = errand.bench.run(errand.case, errand.subject, self.model(errand.subject.model), errand.draw)
        except (BudgetExhausted, ProviderError, SandboxError, SetupError, ConfigError) as error:
            result = CaseResult(outcome=Outcome.ERRORED, reason=self.explain(error), log=getattr(error, "log", ""))
            return self.trim(result), isinstance(error, ProviderError) and error.lasting
        return self.trim(result), False

    def attempt_all(self, errands: Sequence[Errand]) -> list[CaseResult]:
        results: dict[int, CaseResult] = {}

        def fill(index: int) -> None:
            results[index] = self.attempt(errands[index])[0]

        tasks = (partial(fill, index) for index in range(len(errands)))
        run_all(tasks, min(self.threads, len(errands)), self.context.budget)
        return [results.get(index) or self.unfinished() for index in range(len(errands))]

    def unfinished(self) -> CaseResult:
        return CaseResult(outcome=Outcome.ERRORED, reason=self.explain(SandboxError("the case did not finish")))

    def explain(self, error: CiEvalError) -> str:
        """Once the run has stopped, that is the cause of whatever fails."""
        try:
            self.context.budget.check()
        except BudgetExhausted as stopped:
            return str(stopped)
        return str(error)

    def trim(self, result: CaseResult) -> CaseResult:
        if self.context.options.full_logs:
            return result
        long = {name: text for name, limit in _KEPT.items() if len(text := getattr(result, name)) > limit}
        halves = {name: _KEPT[name] // 2 for name in long}
        cut = {name: f"{text[: halves[name]]}\n[…]\n{text[-halves[name] :]}" for name, text in long.items()}
        return result.model_copy(update=cut) if cut else result

    def _is_open(self, suite: Suite) -> bool:
        return id(suite) in self._benches and not isinstance(self._benches[id(suite)], CiEvalError)

    def _open(self, suite: Suite) -> None:
        try:
            bench = suite.open(self.context)
        except CiEvalError as error:
            self._benches[id(suite)] = error
        else:
            self._benches[id(suite)] = bench
            self._stack.callback(bench.close)
