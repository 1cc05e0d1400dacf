"""Runs a batch of candidates, and lets into the pool those that earn a place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ci_eval.testgen.budget import LoopBudget
from ci_eval.testgen.embedding import Embedder
from ci_eval.testgen.kept import KeptTest, KeptTests
from ci_eval.testgen.strategies.base import Keep
from ci_eval.testgen.target import ModuleSession, Run, RunStatus, Syntax, Test
from ci_eval.toolchains.advice import check_most_tests_run, likely_fix

_FIRST_SHARE = 4
# In a package with more mutants than this, running each new test on all that it reaches would take the whole budget.
_MAX_FULLY_SCORED = 400
# Of the time, what scoring the project's own tests may take.
_EXISTING_SHARE, _MUTANTS_AT_ONCE = 0.6, 8
# Of a batch's time, what scoring a model's tests may take. The search gets their inputs, and kills more cheaply.
_SCORING_SHARE = 0.25


@dataclass(frozen=True)
class Suspect:
    test: Test
    run: Run
    function: str


@dataclass
class Judged:
    kept: int = 0
    failures: int = 0  # suspected bugs not seen before
    # The mean similarity of each test to its nearest. A batch with nothing new in it is wholly redundant.
    redundancy: float = 1.0
    error: str = ""
    failed: list[tuple[Test, Run]] = field(default_factory=list)  # with what became of each


@dataclass(kw_only=True)
class CandidateFilter:
    session: ModuleSession
    syntax: Syntax
    pool: KeptTests
    loop_budget: LoopBudget
    embedder: Embedder
    keep: Keep
    max_similarity: float
    dismissed: frozenset[str]
    suspects: dict[str, Suspect] = field(default_factory=dict)  # by trace
    counts: Counter[str] = field(default_factory=Counter)  # what became of the candidates
    notes: list[str] = field(default_factory=list)  # sentences for the report
    untried: dict[str, str] = field(default_factory=dict)  # why the project's own tests could not try a mutant
    flaky: frozenset[Test] = frozenset()  # of the pool, once it is finished
    _forms: dict[str, Test] = field(default_factory=dict)  # the first test of each
    _late_kills: list[tuple[Test, frozenset[str]]] = field(default_factory=list)
    _vectors: list[np.ndarray] = field(default_factory=list)

    @property
    def scores_fully(self) -> bool:
        """If not, a test of the search is credited with the kills that it was seen to make, and no others."""
        module = self.pool.module
        return not module.members or len(module.mutants) <= _MAX_FULLY_SCORED

    def admit_existing(self) -> None:
        """Raises `SetupError` if most of them fail or do not load, as a mutant would then survive for that alone."""
        own = self.session.existing()
        results = list(zip(own.tests, self.session.run(own.tests), strict=True))
        passing = [(test, run) for test, run in results if run.status is RunStatus.PASSED]
        failing = [(test, run) for test, run in results if run.status is not RunStatus.PASSED and not run.is_skipped]
        error = own.error or next((f"{test.name}: {run.error}" for test, run in failing), "")
        tally = {"passing": len(passing), "failing": len(failing), "unloaded": own.unloaded}
        check_most_tests_run("the project", **tally, error=error, fix=likely_fix(error), log="")
        survivors = [each.id for each in self.pool.survivors] if passing else []
        kills, left = self._kills_while(passing, survivors, lambda: self.loop_budget.spent < _EXISTING_SHARE)
        self.untried = dict.fromkeys(survivors[len(survivors) - left :], "time") | dict.fromkeys(
            own.run_on_load, "import"
        )
        self.counts["existing"] = len(passing)
        self.counts["mutants not tried on existing tests"] = left
        for (test, run), killed in zip(passing, kills, strict=True):
            self.pool.add(KeptTest(test=test, run=run, kills=killed))
        if failing or own.unloaded:
            self.notes.append(
                f"Left out of the project's tests: {len(failing)} that fail when run alone on the intact code, and "
                f"about {own.unloaded} that do not load. The first error is {error:.300}; {likely_fix(error)}."
            )
        if outside := sum(run.starts_process for _, run in passing):
            self.notes.append(
                f"{outside} of the project's tests start a process, where they cover no line and kill no mutant."
            )
        if left:
            self.notes.append(f"Time ran out to try the project's own tests on {left} mutants; they count as missed.")

    def judge(self, candidates: Sequence[Test], focus: str) -> Judged:
        judged = Judged()
        self.counts["candidates"] += len(candidates)
        fresh = self._unseen(candidates)
        passing = self._passing(fresh, focus, judged)
        vectors = list(self.embedder.embed([test.code for test, _ in passing])) if passing else []
        similarities = []
        for (test, run), kills, vector in zip(passing, self._kills_in_time(passing, focus), vectors, strict=False):
            similarity = float(np.clip(np.max(np.array(self._vectors) @ vector), 0, 1)) if self._vectors else 0.0
            similarities.append(round(similarity, 4))  # so that processors agree
            novelty = self.pool.novelty(run, kills)
            if self.keep is Keep.NEW_LINES and run.lines <= self.pool.lines:
                self.counts["no new line"] += 1
            # A property says more than the pinned values that it resembles.
            elif (
                self.keep is Keep.GATED
                and similarity >= self.max_similarity
                and not novelty
                and test.kind != "property"
            ):
                self.counts["similar"] += 1
            else:
                self.pool.add(KeptTest(test=test, run=run, kills=kills, focus=test.function or focus, fitness=novelty))
                self._vectors.append(vector)
                judged.kept += 1
        while self._late_kills:
            self.pool.credit(*self._late_kills.pop())
        if similarities:
            copies = len(candidates) - len(fresh)
            judged.redundancy = (sum(similarities) + copies) / (len(similarities) + copies)
        return judged

    def _unseen(self, tests: Sequence[Test]) -> list[Test]:
        fresh = []
        for test in tests:
            if (form := self.syntax.normalise(test)) in self._forms:
                self.counts["duplicate"] += 1
                self._late_kills += [(self._forms[form], test.kills)] * bool(test.kills)
            else:
                self._forms[form] = test
                fresh.append(test)
        return fresh

    def _passing(self, tests: Sequence[Test], focus: str, judged: Judged) -> list[tuple[Test, Run]]:
        results = list(zip(tests, self.session.run(tests), strict=True)) if tests else []
        # The baselines stand for prompting alone, so their wrong guesses stay wrong.
        if self.keep is Keep.GATED and (fixed := self._unseen([run.repaired for _, run in results if run.repaired])):
            self.counts["repaired"] += len(fixed)
            results += zip(fixed, self.session.run(fixed), strict=True)
        passing = []
        for test, run in results:
            if run.status is RunStatus.PASSED:
                flaws = self.syntax.weaknesses(test)
                self.counts.update(f"weak: {flaw}" for flaw in flaws)
                if not flaws or self.keep is not Keep.GATED:
                    passing.append((test, run))
                continue
            self.counts[run.status.value] += 1
            judged.error = f"{test.name}: {run.error}"
            judged.failed.append((test, run))
            if run.status is RunStatus.CRASHED and run.trace not in self.suspects:
                self.suspects[run.trace] = Suspect(test, run, test.function or focus)
                judged.failures += run.trace not in self.dismissed
        return passing

    def _kills_in_time(self, passing: Sequence[tuple[Test, Run]], focus: str) -> Iterator[frozenset[str]]:
        """Under a clock, tests are scored a few at a time, and those that time runs out for are left out."""
        if not self.scores_fully or any(test.is_of_routes for test, _ in passing):
            yield from self._kills_at(focus, passing)
            return
        start, size = 0, len(passing) if self.loop_budget.seconds_left is None else _FIRST_SHARE
        while start < len(passing):
            before = self.loop_budget.seconds_left
            yield from self._kills(passing[start : start + size], [each.id for each in self.pool.survivors])
            start += size
            if before is not None and (left := self.loop_budget.seconds_left) is not None:
                if not left:
                    self.counts["out of time"] += len(passing[start:])
                    return
                size = max(1, min(4 * size, int(size * left / max(before - left, 1e-3))))

    def _kills_at(self, focus: str, passing: Sequence[tuple[Test, Run]]) -> list[frozenset[str]]:
        """In a large package. The search knows what its tests kill; others are tried on one function's mutants."""
        if all(test.function for test, _ in passing):
            return [test.kills for test, _ in passing]
        budget, survivors = self.loop_budget, [each.id for each in self.pool.survivors if each.function == focus]
        until = (budget.seconds_left or 0) - _SCORING_SHARE * (budget.seconds_for_batch(is_sweep=False) or 0)
        kills, _ = self._kills_while(passing, survivors, lambda: (left := budget.seconds_left) is None or left > until)
        return [found | test.kills for (test, _), found in zip(passing, kills, strict=True)]

    def _kills_while(
        self, passing: Sequence[tuple[Test, Run]], mutants: Sequence[str], has_time: Callable[[], bool]
    ) -> tuple[list[frozenset[str]], int]:
        """With how many mutants there was no time to try."""
        kills: list[frozenset[str]] = [frozenset()] * len(passing)
        size = len(mutants) if self.loop_budget.seconds_left is None else _MUTANTS_AT_ONCE
        while mutants and has_time():
            kills = [a | b for a, b in zip(kills, self._kills(passing, mutants[:size]), strict=True)]
            mutants, size = mutants[size:], min(2 * size, 64)
        return kills, len(mutants)

    def _kills(self, passing: Sequence[tuple[Test, Run]], mutants: Sequence[str]) -> Sequence[frozenset[str]]:
        tests = [test for test, _ in passing]
        return self.session.kills(tests, mutants) if tests and mutants else [frozenset[str]()] * len(tests)
