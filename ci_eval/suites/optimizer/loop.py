"""Generate, run, gate, reward, and again: one optimisation of one module."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import cast

import numpy as np

from ci_eval.suites.base import Services
from ci_eval.suites.optimizer.embedding import Embedder
from ci_eval.suites.optimizer.finishing import finish
from ci_eval.suites.optimizer.gates import Gates
from ci_eval.suites.optimizer.limits import Limits, Meter
from ci_eval.suites.optimizer.options import Settings
from ci_eval.suites.optimizer.pool import Pool
from ci_eval.suites.optimizer.prompting import Author, Interview
from ci_eval.suites.optimizer.result import Bug, Result, Step
from ci_eval.suites.optimizer.strategies.base import (
    MAX_BATCH,
    Action,
    Feedback,
    Generator,
    Observation,
    Parent,
    Strategy,
)
from ci_eval.suites.optimizer.target import Kind, Request, Session, Target, Test

_INPUTS = ("mixed", "boundary", "examples", "wide")
GENERATORS = (
    Generator(name="model", uses_model=True),
    Generator(name="unit", values=_INPUTS, fuzzes=True),
    Generator(name="fuzz", values=_INPUTS, fuzzes=True),
    Generator(name="property", values=_INPUTS, fuzzes=True),
    Generator(name="mutate", parents=1, fuzzes=True),
    Generator(name="cross", parents=2, fuzzes=True),
)
# Three barren batches at three functions do not show that the whole module is exhausted. So before a run is ended
# for that, one long batch is aimed at every gap; a run with a clock can afford a longer one.
_SWEEP_EFFORT, _TIMED_SWEEP_EFFORT = 400, 3000
# Running a candidate against mutants costs about as much as trying this many inputs.
_EXECUTIONS_PER_TEST = 20
_MAX_SURVIVORS_LISTED = 200


@dataclass(frozen=True, kw_only=True)
class Plan:
    module: str
    strategy: Strategy  # made for this run alone
    limits: Limits
    settings: Settings = field(default_factory=Settings)  # its `strategy` and `schedule` are not read
    seed: int = 0
    author: Author | None = None
    existing_tests: bool = False
    reruns: int = 3
    minimises: bool = True
    dismissed: frozenset[str] = frozenset()  # suspected bugs that earn nothing


def optimize(target: Target, plan: Plan, embedder: Embedder, services: Services) -> Result:
    """Raises `Unusable` for a module that cannot be tested. Workers and mutants stay warm in `target`."""
    with ExitStack() as stack:
        with services.slots:
            session = stack.enter_context(target.session(plan.module))
        return _Loop(target, session, plan, embedder, services).run()


class _Loop:
    def __init__(self, target: Target, session: Session, plan: Plan, embedder: Embedder, services: Services) -> None:
        self._target = target
        self._session = session
        self._plan = plan
        self._services = services
        self._pool = Pool(session.module)
        self._meter = Meter(plan.limits, session, time.monotonic())
        self._gates = Gates(
            session=session,
            syntax=target.syntax,
            pool=self._pool,
            meter=self._meter,
            embedder=embedder,
            keep=plan.strategy.keep,
            max_similarity=plan.settings.max_similarity,
            dismissed=plan.dismissed,
        )
        self._interview = plan.author and Interview(plan.author, target, self._pool, self._meter, plan.seed)
        allowed = [each for each in GENERATORS if each.name in (plan.settings.generators or [each.name])]
        self._generators = tuple(each for each in allowed if plan.author or not each.uses_model)
        self._inspiration: list[Test] = []
        self._curve: list[Step] = []

    def run(self) -> Result:
        if self._plan.existing_tests:
            with self._services.slots:
                self._gates.admit_existing()
        stop = self._iterate()
        with self._services.slots:
            return self._result(
                stop, finish(self._gates, self._plan.reruns, self._plan.seed, minimises=self._plan.minimises)
            )

    def _iterate(self) -> str:
        strategy, settings = self._plan.strategy, self._plan.settings
        patience = settings.patience if strategy.stops_on_plateau else 0
        can_sweep = any(each.name == "fuzz" for each in self._generators)
        barren = 0
        while True:
            self._services.budget.check()
            if reached := [name for name, share in self._meter.shares.items() if share >= 1]:
                return reached[0]
            if self._interview and self._interview.is_out_of_money:
                return "money"
            if patience and barren >= patience:
                if not can_sweep or self._step(self._sweep()).gain <= settings.min_gain:
                    return "plateau"
                barren = 0
            elif action := strategy.choose(self._observe()):
                feedback = self._step(action)
                strategy.learn(feedback)
                barren = 0 if feedback.gain > settings.min_gain else barren + 1
            else:
                return "nothing left to try"

    def _observe(self) -> Observation:
        members = enumerate(self._pool.members)
        return Observation(
            generators=self._generators,
            focuses=tuple(self._pool.focuses()),
            templates=tuple(self._plan.author.templates) if self._plan.author else (),
            parents=tuple(
                Parent(id=str(n), focus=each.focus, fitness=each.fitness) for n, each in members if each.focus
            ),
            spent=self._meter.spent,
        )

    def _sweep(self) -> Action:
        effort = _SWEEP_EFFORT if self._plan.limits.replays else _TIMED_SWEEP_EFFORT
        seed = self._plan.seed * 100_003 + self._meter.iterations
        return Action(generator="fuzz", focus="", seed=seed, batch_size=MAX_BATCH, fuzz_budget=effort)

    def _step(self, action: Action) -> Feedback:
        pool, meter, weights = self._pool, self._meter, self._plan.settings.reward
        before = pool.coverage, pool.scores["mutation_score"], meter.cost, meter.spent
        candidates = self._generate(action)
        with self._services.slots:
            judged = self._gates.judge(candidates, action.focus)
        if action.generator == "model" and self._interview and judged.error:
            self._interview.errors[action.focus] = judged.error
        meter.iterations += 1
        meter.executions += _EXECUTIONS_PER_TEST * len(candidates)
        terms = {
            "coverage": pool.coverage - before[0],
            "mutation": pool.scores["mutation_score"] - before[1],
            "failures": judged.failures / max(1, len(candidates)),
            "redundancy": judged.redundancy,
            "cost": min(1.0, meter.cost - before[2]),
        }
        gain = sum(getattr(weights, name) * terms[name] for name in ("coverage", "mutation", "failures"))
        reward = gain - weights.redundancy * terms["redundancy"] - weights.cost * terms["cost"]
        self._curve.append(
            Step(
                iteration=meter.iterations,
                action={name: value for name, value in asdict(action).items() if value not in (None, ())},
                candidates=len(candidates),
                kept=judged.kept,
                reward=reward,
                terms=terms,
                cost=meter.cost,
                usd=meter.spend.usd,
                tokens=meter.spend.tokens,
                executions=meter.executions,
                seconds=meter.seconds,
                cpu_seconds=meter.cpu_seconds,
                **pool.scores,
            )
        )
        return Feedback(reward=reward, gain=gain, share=meter.spent - before[3])

    def _generate(self, action: Action) -> Sequence[Test]:
        pool, module, meter = self._pool, self._pool.module, self._meter
        parents = tuple(pool.members[int(number)].test for number in action.parents)
        if action.generator == "model" and self._interview:
            tests = self._interview.ask(action, parents[0] if parents else None)
            self._inspiration += tests
            return tests
        request = Request(
            kind="unit" if parents else cast(Kind, action.generator),
            seed=action.seed,
            size=action.batch_size,
            effort=action.fuzz_budget,
            focus=action.focus or None,
            inputs=action.values or _INPUTS[0],
            parents=parents,
            lines=module.lines - pool.lines,
            branches=module.branches - pool.branches,
            mutants=tuple(each.id for each in pool.survivors),
            inspiration=tuple(self._inspiration),
            seconds=meter.seconds_for_batch(is_sweep=not action.focus),
            clock="wall" if self._plan.limits.seconds else "cpu",
        )
        with self._services.slots:
            batch = self._session.generate(request)
        if request.kind != "property":
            self._inspiration.clear()
        meter.executions += batch.executions
        room = action.batch_size - len(batch.tests)
        return [*batch.tests, *(self._target.syntax.breed(parents, action.seed, room) if parents and room > 0 else ())]

    def _result(self, stop: str, final: Pool) -> Result:
        gates, module, render = self._gates, final.module, self._target.syntax.render
        tests = [each.test for each in final.members if each.test.origin != "existing"]
        failing = [each.test for trace, each in gates.suspects.items() if trace not in gates.dismissed]
        survivors = final.survivors[:_MAX_SURVIVORS_LISTED]
        return Result(
            module=module.name,
            seed=self._plan.seed,
            stop=stop,
            curve=tuple(self._curve),
            tallies=final.tallies,
            files=dict(render(module, tests)) if tests else {},
            tests=len(tests),
            bugs=tuple(Bug(id=id, error=each.run.error, test=each.test.code) for id, each in gates.suspects.items()),
            bug_files=dict(render(module, failing)) if failing else {},
            counts={name: count for name, count in sorted(gates.counts.items()) if count},
            similarity=_mean_nearest(tests, gates.embedder),
            embedder=gates.embedder.name,
            functions_touched=final.functions_touched,
            import_only_mutants=sum(each.at_import for each in module.mutants),
            survivors=tuple({"id": each.id, "line": each.line, "diff": each.diff} for each in survivors),
            exchanges=tuple(self._interview.exchanges) if self._interview else (),
            spend=self._meter.spend,
            receipts=self._interview.receipts if self._interview else {},
            cpu_seconds=self._meter.cpu_seconds,
        )


def _mean_nearest(tests: Sequence[Test], embedder: Embedder) -> float:
    if len(tests) < 2:
        return 0.0
    vectors = embedder.embed([test.code for test in tests])
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, 0)
    return round(float(likeness.max(axis=1).mean()), 4)
