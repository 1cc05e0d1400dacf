"""Generate, run, gate, reward, and again: one optimisation of a module, or of a package."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

import numpy as np

from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, ProviderError
from ci_eval.results import Spend
from ci_eval.testgen.budget import LoopBudget, LoopLimits
from ci_eval.testgen.embedding import Embedder
from ci_eval.testgen.filtering import CandidateFilter, Suspect
from ci_eval.testgen.finishing import ROUTE_RERUNS, finish
from ci_eval.testgen.kept import KeptTest, KeptTests
from ci_eval.testgen.options import Settings
from ci_eval.testgen.prompting import ModelConfig, ModelGenerator
from ci_eval.testgen.result import Bug, LoopResult, Step
from ci_eval.testgen.scoring import Scorer
from ci_eval.testgen.strategies.base import (
    MAX_BATCH,
    Action,
    Feedback,
    Focus,
    Generator,
    Keep,
    Observation,
    Parent,
    Strategy,
)
from ci_eval.testgen.suspects import rank
from ci_eval.testgen.target import (
    Kind,
    Module,
    ModuleSession,
    Mutant,
    PackageTarget,
    Request,
    Run,
    RunStatus,
    Target,
    Test,
)

_INPUTS = ("mixed", "boundary", "examples", "wide")
GENERATORS = (
    Generator(name="model", uses_model=True),
    Generator(name="repair", uses_model=True),
    Generator(name="unit", values=_INPUTS, fuzzes=True),
    Generator(name="fuzz", values=_INPUTS, fuzzes=True),
    Generator(name="property", values=_INPUTS, fuzzes=True),
    Generator(name="mutate", parents=1, fuzzes=True),
    Generator(name="cross", parents=2, fuzzes=True),
)
_CALLS = tuple(each.name for each in GENERATORS if each.uses_model)
# The search has stalled on a function after so many batches that reach nothing new there, or this share of the budget.
_STALLED_BATCHES, _STALLED_SHARE = 2, 0.5
# Three barren batches at three functions do not show that the whole module is exhausted. So before a run is ended
# for that, one long batch is aimed at every gap; a run with a clock can afford a longer one.
_SWEEP_EFFORT, _TIMED_SWEEP_EFFORT = 400, 3000
# Running a candidate against mutants costs about as much as trying this many inputs.
_EXECUTIONS_PER_TEST = 20
_MAX_SURVIVORS_LISTED = 200
# A batch in a package costs more to start, and has more to find.
_PACKAGE_BATCH_FACTOR = 8
# Without a clock, a batch sends so many requests. The next will find about a fifth of what the last did.
_ROUTE_STEPS, _MIN_ROUTE_SECONDS, _ROUTES_DECAY = 1500, 20, 5


@dataclass(frozen=True, kw_only=True)
class LoopPlan:
    module: str = ""  # for `optimize`
    strategy: Strategy  # made for this run alone
    limits: LoopLimits
    settings: Settings = field(default_factory=Settings)  # its `strategy` and `schedule` are not read
    seed: int = 0
    model_config: ModelConfig | None = None
    existing_tests: bool = False
    reruns: int = 3
    minimises: bool = True
    dismissed: frozenset[str] = frozenset()  # suspected bugs that earn nothing
    changed: Mapping[str, Collection[int]] | None = None  # by path, the only lines to aim at
    is_brief: bool = False  # one of a hundred or more, each on a function
    scores_model: bool = False  # `LoopResult.scored` is then what the model's tests add to the project's own
    may_lose_model: bool = False  # as in `RunOptions`


def optimize(target: Target, plan: LoopPlan, embedder: Embedder, context: RunContext) -> LoopResult:
    """Raises `Unusable` for a module that cannot be tested."""
    with target.session(plan.module) as session:
        return _Loop(target, session, plan, embedder, context).run()[0]


def optimize_package(
    target: PackageTarget, modules: Sequence[str], plan: LoopPlan, embedder: Embedder, context: RunContext
) -> tuple[list[LoopResult], Mapping[str, str]]:
    """One run with one pool, as a result for each module; and why each of the others was left out.

    The first result has what the run as a whole spent and asked. Raises `Unusable` if no module can be tested.
    """
    with target.package_session(modules, reads_tests=plan.existing_tests) as session:
        return _Loop(target, session, plan, embedder, context).run(), session.module.left_out


class _Loop:
    def __init__(
        self, target: Target, session: ModuleSession, plan: LoopPlan, embedder: Embedder, context: RunContext
    ) -> None:
        self._target = target
        self._session = session
        self._plan = plan
        self._context = context
        self._pool = KeptTests(session.module if plan.changed is None else session.module.within(plan.changed))
        self._loop_budget = LoopBudget(plan.limits, session, time.monotonic())
        self._candidate_filter = CandidateFilter(
            session=session,
            syntax=target.syntax,
            pool=self._pool,
            loop_budget=self._loop_budget,
            embedder=embedder,
            keep=plan.strategy.keep,
            max_similarity=plan.settings.max_similarity,
            dismissed=plan.dismissed,
        )
        self._model_generator = plan.model_config and ModelGenerator(
            plan.model_config, target, self._pool, self._loop_budget, plan.seed
        )
        allowed = [each for each in GENERATORS if each.name in (plan.settings.generators or [each.name])]
        self._generators = tuple(each for each in allowed if plan.model_config or not each.uses_model)
        self._inspiration: list[Test] = []
        self._searches = any(not each.uses_model for each in self._generators) and plan.strategy.keep is Keep.GATED
        self._stalls: Counter[str] = Counter()  # batches of the search in a row that reached nothing, by function
        self._model_fault = ""  # why it is asked no more
        self._lost_batches: Counter[tuple[str, str]] = Counter()  # by generator and fault
        self._curve: list[Step] = []
        self._pool_sizes: list[int] = []  # after each step
        self._scorer = Scorer()
        self._scored_tests: Sequence[KeptTest] = ()

    def run(self) -> list[LoopResult]:
        if self._plan.existing_tests:
            self._candidate_filter.admit_existing()
        stop = self._iterate()
        final = finish(self._candidate_filter, self._plan.reruns, self._plan.seed, minimises=self._plan.minimises)
        self._scored_tests = final.members
        if self._plan.scores_model:
            self._score_model(final)
        suspects = rank(self._candidate_filter.suspects.values())
        if not final.module.members:
            return [self._result(stop, final, final.members, suspects)]
        parts = [final.module.part(member) for member in final.module.members]

        def home(function: str) -> str:
            name = function.partition(":")[0]
            return name if any(name == part.name for part in parts) else parts[0].name

        first, *others = (
            self._result(
                stop,
                KeptTests(part, final.members),
                [each for each in final.members if home("" if each.test.needs_one_file else each.focus) == part.name],
                [(place, each) for place, each in suspects if home(each.function) == part.name],
            )
            for part in parts
        )
        free = {"exchanges": (), "spend": Spend(), "receipts": {}, "counts": {}, "cpu_seconds": 0.0}
        return [replace(first, shared_by=len(parts)), *(replace(each, shared_by=len(parts), **free) for each in others)]  # type: ignore[arg-type]

    def _score_model(self, final: KeptTests) -> None:
        members, flaky = self._pool.members, self._candidate_filter.flaky
        written = [each for each in members if each.test.origin == "model" and each.test not in flaky]
        kills = {each.test: each.kills for each in (*written, *final.members) if each.test.origin == "model"}
        if kills and any(each.test.origin in ("search", "bred") for each in members):
            # A test was tried only on the mutants that the search had left.
            found = self._session.kills(list(kills), [each.id for each in final.module.mutants])
            kills = dict(zip(kills, found, strict=True))
        self._scorer, self._scored_tests = Scorer(kills), members

    def _iterate(self) -> str:
        strategy, settings = self._plan.strategy, self._plan.settings
        patience = settings.patience if strategy.stops_on_plateau else 0
        can_sweep = any(each.name == "fuzz" for each in self._generators)
        barren = 0
        while True:
            self._context.budget.check()
            if reached := [name for name, share in self._loop_budget.shares.items() if share >= 1]:
                return reached[0]
            if self._model_generator and self._model_generator.is_out_of_money:
                return "money"
            if self._model_fault and not self._searches:
                return "no model"
            if self._is_routes_turn():
                self._step(replace(self._sweep(), generator="routes", fuzz_budget=_ROUTE_STEPS))
            elif patience and barren >= patience:
                if not can_sweep or self._step(self._sweep()).gain <= settings.min_gain:
                    return "plateau"
                barren = 0
            elif action := strategy.choose(self._observe()):
                feedback = self._step(action)
                strategy.learn(feedback)
                # A call that fails says nothing of the other gaps, which the search has already given up.
                is_call = self._searches and action.generator in _CALLS
                barren = 0 if feedback.gain > settings.min_gain else barren + (not is_call)
            elif not self._keeps_going(can_sweep):
                return "nothing left to try"

    def _is_routes_turn(self) -> bool:
        """First of all, and again once their last batch gained more for its cost than all the batches since.

        No strategy is asked: a batch has to make the project's database first, so there is time for only a few.
        """
        plan = self._plan
        if (
            not self._pool.module.has_routes
            or plan.is_brief
            or "routes" not in (plan.settings.generators or ["routes"])
        ):
            return False
        places = [n for n, step in enumerate(self._curve) if step.action["generator"] == "routes"]
        if not places:
            return self._plan.strategy.keep is Keep.GATED
        last, since = self._curve[places[-1]], self._curve[places[-1] + 1 :][-2:]
        is_in_time = (left := self._loop_budget.seconds_left) is None or left > _MIN_ROUTE_SECONDS
        return is_in_time and len(since) == 2 and _yield_of([last]) > _ROUTES_DECAY * _yield_of(since)

    def _keeps_going(self, can_sweep: bool) -> bool:
        """A run that was given time, and told not to stop early, sweeps the gaps that its strategy has given up."""
        plan, pool = self._plan, self._pool
        is_told = plan.limits.seconds and not plan.settings.patience and plan.strategy.stops_on_plateau
        if not (can_sweep and is_told and (pool.survivors or pool.module.branches - pool.branches)):
            return False
        before = self._loop_budget.executions
        self._step(self._sweep())
        return self._loop_budget.executions > before

    def _observe(self) -> Observation:
        members = enumerate(self._pool.members)
        return Observation(
            generators=self._generators,
            focuses=tuple(map(self._with_valid_calls, self._pool.focuses())),
            templates=tuple(self._plan.model_config.templates) if self._plan.model_config else (),
            parents=tuple(
                Parent(id=str(n), focus=each.focus, fitness=each.fitness)
                for n, each in members
                if each.focus and not each.test.is_of_routes
            ),
            spent=self._loop_budget.spent,
        )

    def _with_valid_calls(self, focus: Focus) -> Focus:
        """The model is asked only where the search has stalled, and repairs only what has failed."""
        if not self._model_generator:
            return focus
        has_stalled = self._stalls[focus.id] >= _STALLED_BATCHES or self._loop_budget.spent >= _STALLED_SHARE
        valid = {"model": has_stalled or not self._searches, "repair": self._model_generator.can_repair(focus.id)}
        valid = dict.fromkeys(valid, False) if self._model_fault else valid
        return replace(
            focus, generators=frozenset(each.name for each in self._generators if valid.get(each.name, True))
        )

    def _sweep(self) -> Action:
        effort = _SWEEP_EFFORT if self._plan.limits.replays else _TIMED_SWEEP_EFFORT
        seed = self._plan.seed * 100_003 + self._loop_budget.iterations
        return Action(generator="fuzz", focus="", seed=seed, batch_size=MAX_BATCH, fuzz_budget=effort)

    def _step(self, action: Action) -> Feedback:
        pool, loop_budget, weights = self._pool, self._loop_budget, self._plan.settings.reward
        before = pool.coverage, pool.scores["mutation_score"], loop_budget.cost, loop_budget.spent
        gaps = _gaps(pool) if self._model_generator else {}
        candidates = self._generate(action)
        generated = loop_budget.seconds
        judged = self._candidate_filter.judge(candidates, action.focus)
        if action.generator == "routes":
            loop_budget.reserved_seconds += min(self._plan.reruns, ROUTE_RERUNS) * (loop_budget.seconds - generated) / 2
        if action.generator in _CALLS and self._model_generator and judged.error:
            self._model_generator.errors[action.focus] = judged.error
            # A wrong guess that running has fixed needs no call.
            self._model_generator.note_failures(
                action.focus, [each for each in judged.failed if not _is_fixed(each[1])]
            )
        elif gaps and action.generator not in (*_CALLS, "property"):
            for name, left in _gaps(pool).items():
                self._stalls[name] = self._stalls[name] + 1 if left == gaps[name] else 0
        loop_budget.iterations += 1
        loop_budget.executions += _EXECUTIONS_PER_TEST * len(candidates)
        terms = {
            "coverage": pool.coverage - before[0],
            "mutation": pool.scores["mutation_score"] - before[1],
            "failures": judged.failures / max(1, len(candidates)),
            "redundancy": judged.redundancy,
            "cost": min(1.0, loop_budget.cost - before[2]),
        }
        gain = sum(getattr(weights, name) * terms[name] for name in ("coverage", "mutation", "failures"))
        reward = gain - weights.redundancy * terms["redundancy"] - weights.cost * terms["cost"]
        self._pool_sizes.append(len(pool.members))
        self._curve.append(
            Step(
                iteration=loop_budget.iterations,
                action={
                    name: value
                    for name, value in asdict(action).items()
                    if value not in (None, ()) and value is not False
                },
                candidates=len(candidates),
                kept=judged.kept,
                reward=reward,
                terms=terms,
                cost=loop_budget.cost,
                usd=loop_budget.spend.usd,
                tokens=loop_budget.spend.tokens,
                executions=loop_budget.executions,
                seconds=loop_budget.seconds,
                cpu_seconds=loop_budget.cpu_seconds,
                **pool.scores,
            )
        )
        return Feedback(reward=reward, gain=gain, share=loop_budget.spent - before[3])

    def _generate(self, action: Action) -> Sequence[Test]:
        pool, module, loop_budget = self._pool, self._pool.module, self._loop_budget
        parents = tuple(pool.members[int(number)].test for number in action.parents)
        if action.generator in _CALLS and (model := self._model_generator):
            try:
                with self._context.pool.waiting():
                    is_repair = action.generator == "repair"
                    tests = model.repair(action) if is_repair else model.ask(action, parents[0] if parents else None)
            except (BudgetExhausted, ProviderError) as error:
                if not self._plan.may_lose_model:
                    raise
                self._model_fault = f"From batch {loop_budget.iterations + 1} on, the model was not asked: {error}."
                return ()
            self._inspiration += tests
            return tests
        seconds = loop_budget.seconds_for_batch(is_sweep=not action.focus)
        request = Request(
            kind="unit" if parents else cast(Kind, action.generator),
            seed=action.seed,
            size=action.batch_size * (_PACKAGE_BATCH_FACTOR if module.members else 1),
            effort=action.fuzz_budget,
            is_brief=self._plan.is_brief,
            focus=action.focus or None,
            inputs=action.values or _INPUTS[0],
            draws_blindly=action.draws_blindly,
            parents=parents,
            lines=module.lines - pool.lines,
            branches=module.branches - pool.branches,
            mutants=tuple(each.id for each in pool.survivors),
            inspiration=tuple(self._inspiration),
            seconds=loop_budget.seconds_for_routes if action.generator == "routes" else seconds,
            clock="wall" if self._plan.limits.seconds else "cpu",
        )
        batch = self._session.generate(request)
        if request.kind in ("unit", "fuzz"):
            self._inspiration.clear()
        loop_budget.executions += batch.executions
        if batch.fault:
            self._lost_batches[action.generator, batch.fault] += 1
        room = action.batch_size - len(batch.tests)
        return [*batch.tests, *(self._target.syntax.breed(parents, action.seed, room) if parents and room > 0 else ())]

    def _result(
        self, stop: str, final: KeptTests, written: Sequence[KeptTest], suspects: Sequence[tuple[int, Suspect]]
    ) -> LoopResult:
        candidate_filter, module = self._candidate_filter, final.module
        tests = [each.test for each in written if each.test.origin != "existing"]
        failing = [each.test for _, each in suspects if each.run.trace not in candidate_filter.dismissed]
        survivors = final.survivors[:_MAX_SURVIVORS_LISTED]
        own = frozenset[str]().union(*(each.kills for each in final.members if each.test.origin == "existing"))
        missed = (
            [each for each in module.mutants if each.id not in own]
            if module.is_narrowed and self._plan.existing_tests
            else []
        )
        lost = (
            f"The generator `{name}` lost {count} of its batches, as {fault}."
            for (name, fault), count in self._lost_batches.items()
        )
        scored = self._scorer.score(module, self._scored_tests)
        progress = self._scorer.progress(module, self._pool.members, self._pool_sizes[:-1])
        return LoopResult(
            module=module.name,
            path=module.path,
            seed=self._plan.seed,
            stop=stop,
            curve=tuple(self._curve),
            tallies=final.tallies,
            scored=scored,
            progress=(*progress, self._scorer.point(final, scored)),
            files=self._files(module, tests),
            tests=len(tests),
            bugs=tuple(
                Bug(id=each.run.trace, error=each.run.error, test=each.test.code, rank=place)
                for place, each in suspects
            ),
            bug_files=self._files(module, failing),
            counts={name: count for name, count in sorted(candidate_filter.counts.items()) if count},
            similarity=_mean_nearest(tests, candidate_filter.embedder),
            embedder=candidate_filter.embedder.name,
            functions_touched=final.functions_touched,
            import_only_mutants=sum(each.at_import for each in module.mutants),
            survivors=tuple(_described(each, module) for each in survivors),
            missed_by_existing=tuple(
                _described(each, module) | {"killed": each.id in final.killed, "untried": self._why_untried(each)}
                for each in missed
            ),
            notes=(*candidate_filter.notes, *lost, *filter(None, [self._model_fault])),
            exchanges=tuple(self._model_generator.exchanges) if self._model_generator else (),
            spend=self._loop_budget.spend,
            receipts=self._model_generator.receipts if self._model_generator else {},
            cpu_seconds=self._loop_budget.cpu_seconds,
        )

    def _why_untried(self, mutant: Mutant) -> str:
        """Empty if the project's tests are known to miss it."""
        if not self._candidate_filter.counts["existing"]:
            return "no tests"
        if mutant.at_import or mutant.runs_on_import:
            return "import"
        return self._candidate_filter.untried.get(mutant.id, "")

    def _files(self, module: Module, tests: Sequence[Test]) -> dict[str, str]:
        return dict(self._session.format(self._target.syntax.render(module, tests))) if tests else {}


def _gaps(pool: KeptTests) -> dict[str, int]:
    return {each.id: each.missing_lines + each.missing_branches for each in pool.focuses()}


def _is_fixed(run: Run) -> bool:
    return run.status is RunStatus.WRONG and run.repaired is not None


def _yield_of(steps: Sequence[Step]) -> float:
    return sum(each.terms["coverage"] for each in steps) / max(1e-9, sum(each.terms["cost"] for each in steps))


def _described(mutant: Mutant, module: Module) -> dict[str, Any]:
    return {"id": mutant.id, "line": mutant.line - module.offset, "diff": mutant.diff}


def _mean_nearest(tests: Sequence[Test], embedder: Embedder) -> float:
    if len(tests) < 2:
        return 0.0
    vectors = embedder.embed([test.code for test in tests])
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, 0)
    return round(float(similarity.max(axis=1).mean()), 4)
