"""One batch of the search: aim at a gap, vary what comes nearest, and keep what reaches or kills something new."""

from __future__ import annotations

import ast
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..failures import short_hash
from .drawing import Drawer
from .examples import Example, Reader
from .expressions import Expr, from_value, scenario, walk
from .goals import Goals
from .knowledge import Knowledge
from .memory import KeptScenario, Memory, keep_some
from .minimise import polish
from .mutation import Twister, hints_from
from .observing import Line
from .shrinking import shrink
from .solving import emptied, solve
from .trials import ScenarioRun, ScenarioRunner
from .values import Values
from .writing import write_test

# One unit of effort is this many inputs, as an input here costs a fraction of a millisecond.
_INPUTS_PER_EFFORT = 3
# The last few goals are mostly equivalent mutants, which no effort kills.
_INPUTS_PER_GOAL = 60
# A batch that has found nothing goes on this many times as long.
_PERSISTENCE = 3
# An input that runs long is tried on only some of the mutants that it reaches; scoring finds its other kills.
_STEPS_PER_INPUT, _MIN_MUTANTS = 50_000, 10
_FOCUS_SHARE = 0.6
_MAX_PATHS = 60  # for each function; a loop can have no end of them
_MAX_INSTANCE_PARTS = 24


class Search:
    def __init__(
        self, knowledge: Knowledge, memory: Memory, runner: ScenarioRunner, request: Mapping[str, Any]
    ) -> None:
        self.rng = random.Random(request["seed"])
        self.tests: list[dict[str, Any]] = []
        self._knowledge = knowledge
        self._api = knowledge.api
        self._memory = memory
        self._runner = runner
        self._request = request
        self._clock = time.process_time if request["clock"] == "cpu" else time.monotonic
        self._started = self._clock()
        self.values = Values(self.rng, knowledge.constants, request["inputs"])
        self._prepare()

    def _prepare(self) -> None:
        self.drawer = Drawer(self._api, self._memory, self.values)
        self._twister = Twister(self.drawer)
        self._goals = Goals(self._knowledge, self._memory, self._request, self.rng)

    def is_late(self) -> bool:
        return self._request["seconds"] is not None and self._clock() - self._started > self._request["seconds"]

    def run(self) -> None:
        request = self._request
        inputs = min(request["effort"] * _INPUTS_PER_EFFORT, len(self._goals) * _INPUTS_PER_GOAL)
        for number, example in enumerate(self._proposals()):
            self._consider(example)
            count = max(self._runner.executions, number // 2)  # a proposal seen before costs next to nothing
            spent = count >= inputs * (1 if self.tests else _PERSISTENCE)
            if spent or len(self.tests) >= request["size"] or self.is_late():
                return

    def _proposals(self) -> Iterator[Example]:
        memory, rng = self._memory, self.rng
        parents = [Reader(self._api).read(source) for source in self._request["parents"]]
        for source in self._request["seeds"]:
            yield from map(Example, Reader(self._api).read(source))
        while memory.examples_read < len(self._knowledge.examples):
            memory.examples_read += 1
            yield self._knowledge.examples[memory.examples_read - 1]
        while goal := self._goals.choose(self._request["focus"] if rng.random() < _FOCUS_SHARE else None):
            self.values.near = self._knowledge.constants_near(goal.function)
            while memory.queued:
                yield Example(memory.queued.pop())
            if parents and all(parents) and rng.random() < 0.5:
                child = rng.choice(parents[0])
                child = self._twister.cross(child, rng.choice(parents[1])) if len(parents) > 1 else child
                yield Example(self._twister.twist(KeptScenario(child, "", ()), rng.randrange(len(parents) == 1, 3)))
            else:
                yield Example(self._propose(goal.function, goal.lines))
        while memory.queued:
            yield Example(memory.queued.pop())

    def _propose(self, function: str, lines: Sequence[int]) -> Expr:
        rng, memory = self.rng, self._memory
        fuzzing = self._request["kind"] == "fuzz"
        near = next((memory.by_line[line] for line in lines if line in memory.by_line), None)
        entries = self._api.reaching(function) or self._api.own
        if near and rng.random() < (0.9 if fuzzing else 0.75):
            member = memory.corpus[rng.choice(near)]
            if rng.random() < 0.08:
                return self._twister.cross(member.scenario, rng.choice(memory.corpus).scenario)
            return self._twister.twist(member, rng.choice((1, 1, 2, 2, 3, 5) if fuzzing else (1, 1, 1, 2, 3)))
        entry = rng.choice(entries if rng.random() < 0.85 else self._api.own)
        if not entry.receiver:
            return self.drawer.scenario(entry)
        fresh = self.drawer.scenario(entry)
        base = scenario(*fresh.args[:-1])
        if memory.corpus and (member := rng.choice(memory.corpus)).subject == entry.receiver and rng.random() < 0.5:
            base = member.scenario  # an object with some history
        return self._twister.add_step(base, fresh.args[-1])

    def _consider(self, example: Example) -> None:
        memory, runner = self._memory, self._runner
        mark = hash(self._api.write(example.scenario, "_"))
        if mark in memory.tried or example.scenario.args[-1].value in memory.banned:
            return
        memory.tried.add(mark)
        if not (trial := runner.play(example.scenario, brief=True)):
            return
        is_new = self._learn(trial)
        if is_new and trial.show.usable:
            memory.queued += solve(trial.scenario, self._knowledge.probes, runner, memory.solved)
            memory.queued += emptied(trial.scenario, self._api, memory.emptied)
        if trial.show.suspect:
            self._report_crash(trial)
        elif trial.show.usable and not self._breaks_promise(trial, example.promised):
            is_object = any(runner.performer.observer.is_ours(value) for _, value in trial.show.results)
            if is_object and self.rng.random() < (0.7 if is_new else 0.1):
                full = runner.play(trial.scenario)
                trial = full if full and full.show.usable and not full.show.suspect else trial
            arcs, mutants = self._goals.within(trial.arcs, is_new)
            room = max(_MIN_MUTANTS, _STEPS_PER_INPUT // (trial.trace.steps + 1))
            mutants = self.rng.sample(mutants, room) if len(mutants) > room else mutants
            killed = runner.killed(runner.runnable(trial.show.lines), mutants) if mutants else []
            if arcs or killed:
                polished = polish(trial, arcs, killed, self._api, runner)
                self._goals.claim(arcs, killed, met=polished is not None)
                if polished:
                    self.tests.append(write_test(self._api, *polished))

    def _learn(self, trial: ScenarioRun) -> bool:
        memory, show, rng = self._memory, trial.show, self.rng
        # A way that has so far only ended in misuse is new again when it ends well.
        features: set[Any] = {(show.usable, each) for each in (*trial.arcs, *self._knowledge.probes.features())}
        if show.usable:
            features.add((show.failure is None, trial.scenario.args[-1].value))
            for line, arcs in trial.trace.calls:
                path = (True, hash(frozenset(arcs)))
                if memory.paths[line] < _MAX_PATHS and path not in memory.features:
                    memory.paths[line] += path not in features
                    features.add(path)
        is_new = not features <= memory.features
        if not is_new and not (show.usable and rng.random() < 0.02):
            return False
        memory.features |= features
        hints = hints_from(self._knowledge.probes.seen, self._api.names, rng.randrange(1000))
        memory.corpus.append(KeptScenario(trial.scenario, show.subject, hints))
        for line in {line for _, line in trial.arcs}:
            if show.usable or len(memory.by_line[line]) < 3:
                keep_some(memory.by_line[line], len(memory.corpus) - 1, rng)
        for expr, value in show.results:
            self._remember(expr, value, sole=len(show.results) == 1 or expr is show.results[1][0])
        return is_new

    def _remember(self, expr: Expr, value: Any, sole: bool) -> None:
        memory, rng = self._memory, self.rng
        for name, arg in zip(expr.names, expr.args, strict=False):
            keep_some(memory.arguments[name], arg, rng)
        observer = self._runner.performer.observer
        if observer.is_ours(value):
            with suppress(Exception):
                if observer.is_stable(text := str(value)):
                    keep_some(memory.results, from_value(text) or Expr("literal", ""), rng, 100)
            if sole and expr.form in ("call", "part") and sum(1 for _ in walk(expr)) <= _MAX_INSTANCE_PARTS:
                for name in filter(None, map(self._api.names.of, type(value).__mro__[:-1])):
                    keep_some(memory.instances[name], expr, rng)
        elif type(value) is str and observer.is_stable(value) and (result := from_value(value)):
            keep_some(memory.results, result, rng, 100)

    def _report_crash(self, trial: ScenarioRun) -> None:
        assert trial.show.failure
        trace = trial.show.failure.trace
        if trace in self._memory.reported:
            return

        def same_crash(smaller: Expr) -> bool:
            again = self._runner.play(smaller)
            return bool(again and again.show.suspect and again.show.failure and again.show.failure.trace == trace)

        self._memory.reported.add(trace)
        small = self._runner.play(shrink(trial.scenario, self._api, same_crash, 200, fully=True)) or trial
        function = trial.show.failure.functions[-1]
        lines = [line for line in small.show.lines if not line.optional]
        self.tests.append(write_test(self._api, small, lines) | {"suspect": trace, "function": function})

    def _breaks_promise(self, trial: ScenarioRun, promised: str) -> bool:
        if not promised or trial.show.failure or len(trial.scenario.args) > 1 or not trial.show.last.endswith(")"):
            return False
        try:
            expected = ast.literal_eval(promised)
        except (ValueError, SyntaxError):
            return False
        value = trial.show.results[-1][1]
        if type(value) is not type(expected) or value == expected or "..." in promised:
            return False
        test = write_test(self._api, trial, [Line(f"assert {trial.show.last} == {expected!r}")])
        name = f"{test['name']}_as_documented"
        code = test["code"].replace(test["name"], name, 1)
        self.tests.append(test | {"name": name, "code": code, "suspect": short_hash(code)})
        return True
