"""The evaluators and models of one run: each opened once, shared between suites, and closed at the end."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, CiEvalError
from ci_eval.parts import fingerprint
from ci_eval.suites.base import Evaluator, OpenResponder, Responder, Subject, Suite
from ci_eval.threads import in_order


class OpenResources:
    def __init__(self, context: RunContext, stack: ExitStack) -> None:
        self.context = context
        self.calls_in_flight = 0  # the most that the open models allow
        self._stack = stack
        self._evaluators: dict[int, Evaluator | CiEvalError] = {}
        self._responders: dict[str, OpenResponder] = {}
        self._names: dict[int, tuple[Responder, str]] = {}
        self._opening = threading.Lock()

    def open_evaluators(self, suites: Sequence[Suite]) -> None:
        """Side by side. One that failed before is tried again."""
        is_open = {key for key, each in self._evaluators.items() if not isinstance(each, CiEvalError)}
        wanted = {id(suite): suite for suite in suites if id(suite) not in is_open}
        with suppress(BudgetExhausted):
            list(in_order(self._open, wanted.values(), len(wanted), budget=self.context.budget))

    def evaluator(self, suite: Suite) -> Evaluator:
        """Raises whatever kept it from opening."""
        if id(suite) not in self._evaluators:
            self.open_evaluators([suite])
        self.context.budget.check()
        if isinstance(opened := self._evaluators[id(suite)], CiEvalError):
            raise opened
        return opened

    def responder(self, subject: Subject) -> OpenResponder | None:
        if (spec := subject.responder) is None:
            return None
        with self._opening:
            if id(spec) not in self._names:
                self._names[id(spec)] = spec, digest(spec.name, fingerprint(spec.parts))
            # Sides with the same model share it, and so share its limit on calls in flight.
            name = self._names[id(spec)][1]
            if name not in self._responders:
                self._responders[name] = spec.open(self.context)
                self._stack.callback(self._responders[name].close)
                self.calls_in_flight += spec.concurrency
            return self._responders[name]

    def reopen(self, subject: Subject) -> None:
        """Its next call is sent, whatever the server has refused before."""
        if (spec := subject.responder) and id(spec) in self._names:
            with self._opening:
                self._responders.pop(self._names[id(spec)][1], None)

    def explain(self, error: CiEvalError) -> str:
        """Once the run has stopped, that is the cause of whatever fails."""
        try:
            self.context.budget.check()
        except BudgetExhausted as stopped:
            return str(stopped)
        return str(error)

    def _open(self, suite: Suite) -> None:
        try:
            evaluator = self.context.pool.again_if_lost(lambda: suite.open(self.context))
            self._evaluators[id(suite)] = evaluator
            self._stack.callback(evaluator.close)
        except CiEvalError as error:
            self._evaluators[id(suite)] = error
