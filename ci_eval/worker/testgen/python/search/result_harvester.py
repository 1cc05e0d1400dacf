"""Keeps the arguments, texts and objects of inputs that did well, for later inputs to use."""

from __future__ import annotations

import random
from contextlib import suppress
from itertools import islice
from types import FrameType
from typing import Any

from .expressions import Expr, from_value, part, walk
from .kinds import ValueKind
from .result_parts import parts_of
from .scenario_runner import ScenarioRun, ScenarioRunner
from .search_memory import SearchMemory, SeenCall, keep_some
from .static_analysis import StaticAnalysis

_CALLS_PER_FUNCTION = 8
_MAX_INSTANCE_PARTS = 24


class ResultHarvester:
    def __init__(
        self, analysis: StaticAnalysis, memory: SearchMemory, runner: ScenarioRunner, rng: random.Random
    ) -> None:
        self._api, self._memory, self._runner, self._rng = analysis.api, memory, runner, rng

    def note_results(self, trial: ScenarioRun, is_public: bool) -> None:
        results = trial.recording.results
        for expr, value in results:
            self._remember(expr, value, sole=len(results) == 1 or expr is results[1][0])
        if is_public and len(results) == 1 and results[0][0].form in ("call", "part"):
            self._note_objects(*results[0])

    def _note_objects(self, whole: Expr, result: Any) -> None:
        """Real objects inside a result, each of a class or a make-up not seen before."""
        memory, observer = self._memory, self._runner.recorder.observer
        for path, value in parts_of(result, observer):
            if observer.is_ours(value):
                kinds = tuple(type(each).__name__ for _, each in islice(parts_of(value, observer), 10))
                if (shape := hash(kinds)) not in memory.shapes:
                    memory.shapes.add(shape)
                    for name in filter(None, map(self._api.names.of, type(value).__mro__[:-1])):
                        keep_some(memory.instances[name], part(whole, path), self._rng)

    def note_calls(self, trial: ScenarioRun) -> None:
        """What the package passes its own functions, which is what they may be called with."""
        api, memory, observer = self._api, self._memory, self._runner.recorder.observer
        seen = set()

        def note(frame: FrameType) -> None:
            code = frame.f_code
            if code in seen:
                return
            seen.add(code)
            function = api.subject.function_of(code)
            if function not in api.direct or code.co_name != api.subject.definitions[function].name:
                return
            if len(memory.calls.get(function, ())) >= _CALLS_PER_FUNCTION and self._rng.random() < 0.9:
                return
            call: SeenCall = {}
            for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                value = frame.f_locals.get(name)
                if observer.is_ours(value) and (kind := api.names.of(type(value))):
                    call[name] = ValueKind("instance", (kind,))
                elif written := from_value(value):
                    call[name] = written
            keep_some(memory.calls[function], call, self._rng, _CALLS_PER_FUNCTION)

        self._runner.watch_calls([line for line in trial.recording.lines if not line.optional], note)

    def _remember(self, expr: Expr, value: Any, sole: bool) -> None:
        memory, rng = self._memory, self._rng
        for name, arg in zip(expr.names, expr.args, strict=False):
            keep_some(memory.arguments[name], arg, rng)
        observer = self._runner.recorder.observer
        if observer.is_ours(value):
            with suppress(Exception):
                if observer.is_stable(text := str(value)):
                    keep_some(memory.results, from_value(text) or Expr("literal", ""), rng, 100)
            if sole and expr.form in ("call", "part") and sum(1 for _ in walk(expr)) <= _MAX_INSTANCE_PARTS:
                for name in filter(None, map(self._api.names.of, type(value).__mro__[:-1])):
                    keep_some(memory.instances[name], expr, rng)
        elif type(value) is dict and value and (mapping := from_value(value)):
            keep_some(memory.mappings, mapping, rng)
        elif type(value) is str and observer.is_stable(value) and (result := from_value(value)):
            keep_some(memory.results, result, rng, 100)
