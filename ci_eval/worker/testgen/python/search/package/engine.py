"""One batch of the search of a package: vary the inputs that come nearest to a gap, and keep what closes one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from types import FrameType
from typing import Any

from ..engine import Search
from ..examples import Example
from ..expressions import Expr, from_value, part, scenario, walk
from ..kinds import ValueKind
from ..memory import KeptScenario, keep_some
from ..solving import emptied
from ..trials import ScenarioRun
from .drawing import PackageDrawer
from .finds import FindWriter
from .goals import PackageGoals
from .knowledge import PackageKnowledge
from .memory import PackageMemory, SeenCall
from .objects import parts_of
from .proposals import Proposer
from .trials import PackageRunner
from .trimming import smaller, trim

# A batch costs as much to start as a few hundred inputs do to try.
_MIN_INPUTS = 1200
_INPUTS_PER_EFFORT, _INPUTS_PER_GOAL = 8, 300
# Of the work, what goes to killing mutants and not to reaching blocks.
_KILLING_SHARE = {"unit": 0.7, "fuzz": 0.45}
_MEMBERS_PER_BLOCK, _CALLS_PER_FUNCTION = 12, 8
_TRIMS = 12
_WAYS_SOUGHT = 4
_FORGETTING = 0.8  # of the moves' records, in each batch


def _features(hits: Counter[int], is_public: bool) -> set[int]:
    """Each block with roughly how often it ran. One that only a direct call has run is new again through the API."""
    return {block * 8 + is_public * 4 + (count > 1) + (count > 3) for block, count in hits.items()}


class PackageSearch(Search):
    _knowledge: PackageKnowledge
    _memory: PackageMemory
    _runner: PackageRunner

    def _prepare(self) -> None:
        knowledge, memory = self._knowledge, self._memory
        self.drawer = drawer = PackageDrawer(knowledge, memory, self.values)
        self._open = PackageGoals(knowledge, memory, self._request, self.rng)
        self._proposer = Proposer(knowledge, memory, drawer, self._runner, draws_blindly=self._request["draws_blindly"])
        self._writer = FindWriter(knowledge, memory, self._runner, self._open)
        for record in (memory.costs, memory.finds):
            for name in record:
                record[name] *= _FORGETTING  # type: ignore[assignment]

    def run(self) -> None:
        request, memory, runner = self._request, self._memory, self._runner
        inputs = min(_MIN_INPUTS + request["effort"] * _INPUTS_PER_EFFORT, len(self._open) * _INPUTS_PER_GOAL)
        self._killing = 0
        for number, (move, example, aim) in enumerate(self._moves() if inputs else ()):
            before, killing = runner.work, self._killing
            found = self._try(example, aim) if example else 0
            if aim:
                self._killing = killing + runner.work - before
            else:
                memory.costs[move] += runner.work - before - (self._killing - killing) + 100
                memory.finds[move] += found  # type: ignore[assignment]
            if max(runner.executions, number // 3) >= inputs or len(self.tests) >= request["size"] or self.is_late():
                return

    def _moves(self) -> Iterator[tuple[str, Example | None, str | None]]:
        """Each with the mutant that it is for, if any."""
        knowledge, memory, rng, request = self._knowledge, self._memory, self.rng, self._request
        for source in request["seeds"]:
            memory.queued += knowledge.read(source)
        parents = [scenarios for source in request["parents"] if (scenarios := knowledge.read(source))]
        while True:
            if memory.queued:
                yield "queued", Example(memory.queued.pop()), None
            elif memory.examples_read < len(knowledge.examples):
                memory.examples_read += 1
                yield "queued", knowledge.examples[memory.examples_read - 1], None
            elif parents and rng.random() < 0.08:
                twister, child = self._proposer.twister, rng.choice(parents[0])
                child = twister.cross(child, rng.choice(parents[1])) if len(parents) > 1 else child
                yield "bred", Example(twister.twist(KeptScenario(child, "", ()), rng.randint(1, 2))), None
            else:
                yield self._aimed_move()

    @property
    def _may_kill(self) -> bool:
        return self._killing <= _KILLING_SHARE[self._request["kind"]] * self._runner.work

    def _aimed_move(self) -> tuple[str, Example | None, str | None]:
        memory, goals, proposer = self._memory, self._open, self._proposer
        block = None if self._may_kill else goals.choose_block()
        if block is None and (aim := goals.choose_mutant()):
            block = self._knowledge.block_of[aim]
            if self.rng.random() < (0.9 if memory.attempts[aim] < 1 else 0.3) and (member := proposer.nearest(block)):
                return "again", Example(member.scenario), aim
            move, proposal = proposer.propose(block, memory.attempts[aim])
            return move, proposal and Example(proposal), aim
        if block is None and (block := goals.choose_block()) is None:
            return "none", None, None
        move, proposal = proposer.propose(block, memory.attempts[block])
        return move, proposal and Example(proposal), None

    def _try(self, example: Example, aim: str | None) -> float:
        """What it found, for the record of its move."""
        memory, runner, goals = self._memory, self._runner, self._open
        mark = hash((self._api.write(example.scenario, "_"), aim))
        if mark in memory.tried or example.scenario.args[-1].value in memory.banned:
            return 0
        memory.tried.add(mark)
        if not (trial := runner.play(example.scenario, brief=True)):
            return 0
        hits = runner.hits
        if trial.show.suspect:
            self._report_crash(trial)
        elif (failure := trial.show.failure) and failure.is_suspect(typed=True):
            self._seek_documented_way(trial, failure.trace)
        if trial.show.suspect or not trial.show.usable or self._breaks_promise(trial, example.promised):
            return 0
        if trial.show.failure and (culprit := self._failing_argument(trial)):
            return self._try(Example(culprit), aim)
        if example.texts:
            memory.queued += self._proposer.with_texts(trial.scenario, trial.show.subject, example.texts)
        is_public = self._knowledge.surface.is_public(trial.scenario)
        features = _features(hits, is_public)
        is_new = not features <= memory.features
        if wanted := goals.blocks.intersection(hits):
            trial, hits = self._trimmed(trial, hits, wanted)
            features = _features(hits, is_public)
            memory.queued += emptied(trial.scenario, self._api, memory.emptied)
            memory.queued += self._proposer.cut_short(trial.scenario) if is_public else []
        if is_new or wanted:
            memory.features |= features
            self._keep(trial, hits, is_public, is_find=bool(wanted))
        if wanted or (aim and self._knowledge.block_of[aim] in hits):
            before = runner.work
            self._write(trial, hits, aim)
            self._killing += runner.work - before
        return 1 if wanted else 0.1 * is_new

    def _seek_documented_way(self, trial: ScenarioRun, trace: str) -> None:
        """The crash proves nothing as it stands, but the same text may cause it in a plainer call."""
        memory = self._memory
        if trace not in memory.reported and memory.claims[trace] < _WAYS_SOUGHT:
            memory.claims[trace] += 1
            memory.queued += [
                *islice(smaller(trial.scenario, self._api), 3),
                *self._proposer.moved_text(trial.scenario),
            ]

    def _failing_argument(self, trial: ScenarioRun) -> Expr | None:
        """If the last call was never made, the call inside it that failed."""
        for path, expr in reversed(list(walk(trial.scenario.args[-1]))):
            if path and expr.form == "call" and all(each.form != "subject" for _, each in walk(expr)):
                alone = self._runner.play(scenario(expr), brief=True)
                if alone and alone.show.failure:
                    return alone.scenario
        return None

    def _write(self, trial: ScenarioRun, hits: Counter[int], aim: str | None) -> None:
        runner = self._runner
        if any(type(value) not in (str, int, bool, float) for _, value in trial.show.results):
            full = runner.play(trial.scenario)
            if full and full.show.usable and not full.show.suspect:
                trial, hits = full, runner.hits
        if test := self._writer.test_of(trial, hits, aim, kills=bool(aim) or self._may_kill):
            self.tests.append(test)

    def _trimmed(self, trial: ScenarioRun, hits: Counter[int], wanted: set[int]) -> tuple[ScenarioRun, Counter[int]]:
        def holds(less: Expr) -> bool:
            nonlocal trial, hits
            again = self._runner.play(less, brief=True)
            if not (again and again.show.usable and not again.show.suspect and wanted <= self._runner.hits.keys()):
                return False
            trial, hits = again, self._runner.hits
            return True

        trim(trial.scenario, self._api, holds, _TRIMS)
        return trial, hits

    def _keep(self, trial: ScenarioRun, hits: Counter[int], is_public: bool, *, is_find: bool) -> None:
        memory, rng, show = self._memory, self.rng, trial.show
        memory.corpus.append(KeptScenario(trial.scenario, show.subject, ()))
        number = len(memory.corpus) - 1
        for block in hits:
            members = memory.by_line[block]
            if len(members) < _MEMBERS_PER_BLOCK or rng.random() < (0.6 if is_public else 0.1):
                keep_some(members, number, rng, _MEMBERS_PER_BLOCK)
        if show.failure:
            return
        texts = [each.value for _, each in walk(trial.scenario) if each.form == "literal" and type(each.value) is str]
        if is_public and texts and len(hits) > 20:
            keep_some(memory.doors, number, rng, 200)
            keep_some(memory.texts, max(texts, key=len), rng, 500)
        # Looking at a result runs the package's code, which may do anything.
        self._runner.passes(lambda: self._note_results(trial, is_public))
        if is_public and is_find:
            self._note_calls(trial)

    def _note_results(self, trial: ScenarioRun, is_public: bool) -> None:
        results = trial.show.results
        for expr, value in results:
            self._remember(expr, value, sole=len(results) == 1 or expr is results[1][0])
        if is_public and len(results) == 1 and results[0][0].form in ("call", "part"):
            self._note_objects(*results[0])

    def _note_objects(self, whole: Expr, result: Any) -> None:
        """Real objects inside a result, each of a class or a make-up not seen before."""
        memory, observer = self._memory, self._runner.performer.observer
        for path, value in parts_of(result, observer):
            if observer.is_ours(value):
                kinds = tuple(type(each).__name__ for _, each in islice(parts_of(value, observer), 10))
                if (shape := hash(kinds)) not in memory.shapes:
                    memory.shapes.add(shape)
                    for name in filter(None, map(self._api.names.of, type(value).__mro__[:-1])):
                        keep_some(memory.instances[name], part(whole, path), self.rng)

    def _note_calls(self, trial: ScenarioRun) -> None:
        """What the package passes its own functions, which is what they may be called with."""
        api, memory, observer = self._knowledge.api, self._memory, self._runner.performer.observer
        seen = set()

        def note(frame: FrameType) -> None:
            code = frame.f_code
            if code in seen:
                return
            seen.add(code)
            function = api.subject.function_of(code)
            if function not in api.direct or code.co_name != api.subject.definitions[function].name:
                return
            if len(memory.calls.get(function, ())) >= _CALLS_PER_FUNCTION and self.rng.random() < 0.9:
                return
            call: SeenCall = {}
            for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                value = frame.f_locals.get(name)
                if observer.is_ours(value) and (kind := api.names.of(type(value))):
                    call[name] = ValueKind("instance", (kind,))
                elif written := from_value(value):
                    call[name] = written
            keep_some(memory.calls[function], call, self.rng, _CALLS_PER_FUNCTION)

        self._runner.watch_calls([line for line in trial.show.lines if not line.optional], note)
