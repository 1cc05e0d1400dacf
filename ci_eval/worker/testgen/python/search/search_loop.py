"""One batch of the search: vary the inputs that come nearest to a gap, and keep what closes one."""

from __future__ import annotations

import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from .boundary_inputs import emptied
from .candidate_builder import CandidateBuilder
from .examples import Example
from .expressions import Expr, scenario, walk
from .goals import Goals
from .input_generator import InputGenerator
from .input_proposer import InputProposer
from .result_harvester import ResultHarvester
from .scenario_runner import ScenarioRun, ScenarioRunner
from .search_memory import KeptScenario, SearchMemory, keep_some
from .static_analysis import StaticAnalysis
from .suspected_bugs import SuspectFinder
from .trimming import smaller, trim
from .values import Values

# A batch costs as much to start as a few hundred inputs do to try.
_MIN_INPUTS = 1200
_INPUTS_PER_EFFORT, _INPUTS_PER_GOAL = 8, 300
# Of the work, what goes to killing mutants and not to reaching blocks.
_KILLING_SHARE = {"unit": 0.7, "fuzz": 0.45}
_MEMBERS_PER_BLOCK = 12
_TRIMS = 12
_WAYS_SOUGHT = 4
_ANSWERS = ("\n" * 8, "\n" * 8, "y\n" * 4, "n\n" * 4, "1\n" * 4, "2\nabc\n{}\n\n")  # to prompts
_FORGETTING = 0.8  # of the moves' records, in each batch


def _features(hits: Counter[int], is_public: bool) -> set[int]:
    """Each block with roughly how often it ran. One that only a direct call has run is new again through the API."""
    return {block * 8 + is_public * 4 + (count > 1) + (count > 3) for block, count in hits.items()}


class SearchLoop:
    def __init__(
        self, analysis: StaticAnalysis, memory: SearchMemory, runner: ScenarioRunner, request: Mapping[str, Any]
    ) -> None:
        self.rng = random.Random(request["seed"])
        self.tests: list[dict[str, Any]] = []
        self._analysis, self._api = analysis, analysis.api
        self._memory, self._runner, self._request = memory, runner, request
        self._clock = time.process_time if request["clock"] == "cpu" else time.monotonic
        self._started = self._clock()
        self.generator = generator = InputGenerator(
            analysis, memory, Values(self.rng, analysis.constants, request["inputs"])
        )
        self._goals = Goals(analysis, memory, request, self.rng)
        self._proposer = InputProposer(analysis, memory, generator, runner, draws_blindly=request["draws_blindly"])
        self._writer = CandidateBuilder(analysis, memory, runner, self._goals)
        self._harvest = ResultHarvester(analysis, memory, runner, self.rng)
        self._suspects = SuspectFinder(analysis, memory, runner)
        for record in (memory.costs, memory.finds):
            for name in record:
                record[name] *= _FORGETTING  # type: ignore[assignment]

    def is_late(self) -> bool:
        return self._request["seconds"] is not None and self._clock() - self._started > self._request["seconds"]

    def run(self) -> None:
        request, memory, runner = self._request, self._memory, self._runner
        asked = request["effort"] if request["is_brief"] else _MIN_INPUTS + request["effort"] * _INPUTS_PER_EFFORT
        inputs = min(asked, len(self._goals) * _INPUTS_PER_GOAL)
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
        analysis, memory, rng, request = self._analysis, self._memory, self.rng, self._request
        for source in request["seeds"]:
            memory.queued += analysis.read(source)
        parents = [scenarios for source in request["parents"] if (scenarios := analysis.read(source))]
        aim = None
        while True:
            if memory.queued:
                yield "queued", Example(memory.queued.pop()), aim
            elif memory.examples_read < len(analysis.examples):
                memory.examples_read += 1
                yield "queued", analysis.examples[memory.examples_read - 1], None
            elif parents and rng.random() < 0.08:
                mutator, child = self._proposer.mutator, rng.choice(parents[0])
                child = mutator.cross(child, rng.choice(parents[1])) if len(parents) > 1 else child
                yield "bred", Example(mutator.mutate(KeptScenario(child, ""), rng.randint(1, 2))), None
            else:
                move, example, aim = self._aimed_move()
                yield move, example, aim
                # An input on a comparison's boundary may run no new block, and still kill the mutant it was made for.
                aim = aim if move == "compare" and self._goals.are_few else None

    @property
    def _may_kill(self) -> bool:
        return self._killing <= _KILLING_SHARE[self._request["kind"]] * self._runner.work

    def _aimed_move(self) -> tuple[str, Example | None, str | None]:
        memory, goals, proposer = self._memory, self._goals, self._proposer
        block = None if self._may_kill else goals.choose_block()
        if block is None and (aim := goals.choose_mutant()):
            block = self._analysis.block_of[aim]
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
        memory, runner, goals = self._memory, self._runner, self._goals
        mark = hash((self._api.write(example.scenario, "_"), example.scenario.value, aim))
        if mark in memory.tried or example.scenario.args[-1].value in memory.banned:
            return 0
        memory.tried.add(mark)
        if self._analysis.commands.has_other_than_text(example.scenario):
            return 0
        if not (trial := runner.play(example.scenario, brief=True)):
            other = self._way_round(example.scenario) if runner.refusal else None
            return self._try(Example(other), aim) if other else 0
        hits = runner.hits
        if trial.recording.suspect:
            self.tests += self._suspects.of_crash(trial)
        elif (failure := trial.recording.failure) and failure.is_suspect(typed=True):
            self._seek_documented_way(trial, failure.trace)
        if trial.recording.suspect or not trial.recording.usable:
            return 0
        if broken := self._suspects.of_doctest(trial, example.promised):
            self.tests.append(broken)
            return 0
        if trial.recording.failure and (culprit := self._failing_argument(trial)):
            return self._try(Example(culprit), aim)
        if example.texts:
            memory.queued += self._proposer.with_texts(trial.scenario, trial.recording.subject, example.texts)
        is_public = self._analysis.public_api.is_public(trial.scenario)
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
        if wanted or (aim and self._analysis.block_of[aim] in hits):
            before = runner.work
            self._write(trial, hits, aim)
            self._killing += runner.work - before
        return 1 if wanted else 0.1 * is_new

    def _way_round(self, refused: Expr) -> Expr | None:
        """A command may do without what it was refused. A prompt gets an answer, and at first each usual one."""
        if unattended := self._analysis.commands.unattended(refused):
            return unattended
        if self._runner.refusal != "waits for input" or refused.value:
            return None
        memory, asker = self._memory, ("input", refused.args[-1].value)
        memory.claims[asker] += 1
        memory.queued += [refused._replace(value=each) for each in _ANSWERS if memory.claims[asker] <= _WAYS_SOUGHT]
        word = self.generator.values.string()
        return refused._replace(value=self.rng.choice([*_ANSWERS, f"{word}\n", self.generator.texts.passage() or "a"]))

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
                if alone and alone.recording.failure:
                    return alone.scenario
        return None

    def _write(self, trial: ScenarioRun, hits: Counter[int], aim: str | None) -> None:
        runner = self._runner
        if any(type(value) not in (str, int, bool, float) for _, value in trial.recording.results):
            full = runner.play(trial.scenario)
            if full and full.recording.usable and not full.recording.suspect:
                trial, hits = full, runner.hits
        if test := self._writer.test_of(trial, hits, aim, kills=bool(aim) or self._may_kill):
            self.tests.append(test)

    def _trimmed(self, trial: ScenarioRun, hits: Counter[int], wanted: set[int]) -> tuple[ScenarioRun, Counter[int]]:
        def holds(less: Expr) -> bool:
            nonlocal trial, hits
            again = self._runner.play(less, brief=True)
            if not (
                again and again.recording.usable and not again.recording.suspect and wanted <= self._runner.hits.keys()
            ):
                return False
            trial, hits = again, self._runner.hits
            return True

        trim(trial.scenario, self._api, holds, _TRIMS)
        return trial, hits

    def _keep(self, trial: ScenarioRun, hits: Counter[int], is_public: bool, *, is_find: bool) -> None:
        memory, rng, recording = self._memory, self.rng, trial.recording
        memory.corpus.append(KeptScenario(trial.scenario, recording.subject))
        number = len(memory.corpus) - 1
        for block in hits:
            members = memory.by_block[block]
            if len(members) < _MEMBERS_PER_BLOCK or rng.random() < (0.6 if is_public else 0.1):
                keep_some(members, number, rng, _MEMBERS_PER_BLOCK)
        if recording.failure:
            return
        texts = [each.value for _, each in walk(trial.scenario) if each.form == "literal" and type(each.value) is str]
        if is_public and texts and len(hits) > 20:
            keep_some(memory.doors, number, rng, 200)
            keep_some(memory.texts, max(texts, key=len), rng, 500)
        # Looking at a result runs the package's code, which may do anything.
        self._runner.passes(lambda: self._harvest.note_results(trial, is_public))
        if is_public and is_find:
            self._harvest.note_calls(trial)
