"""Runs the optimizer's cases: each has a run of its own, or a part in its package's."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, astuple, replace
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import Model, ModelSpec, Prompt
from ci_eval.models.http.service import ServedSpec
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from ci_eval.parts import fingerprint
from ci_eval.report.numbers import plural
from ci_eval.results import CaseResult, Outcome
from ci_eval.sources import fetch_source
from ci_eval.suites.base import Case
from ci_eval.suites.optimizer.cases import Aim, find_aims
from ci_eval.suites.optimizer.options import DEFAULT_ITERATIONS, FUNCTION_ITERATIONS, OptimizerOptions
from ci_eval.suites.optimizer.subject import OptimizerSubject
from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.embedding import Embedder, open_embedder
from ci_eval.testgen.marks import Mark
from ci_eval.testgen.options import Settings
from ci_eval.testgen.prompting import ModelConfig, blank_variables
from ci_eval.testgen.result import LoopResult
from ci_eval.testgen.strategies import make_strategy
from ci_eval.testgen.strategies.base import Tuning
from ci_eval.testgen.target import PackageTarget, Unusable, open_target

# Part of the key of every cached run. Raise it when the loop or a strategy would now give another result.
LOOP_VERSION = 7
_MAX_OUTPUT = 20_000
_MEAN_OR_POOLED = "The report's score and curves are means over the cases, while its metrics pool all their mutants."


class NothingToAimAt(ConfigError):
    """`lines` names no code that could get tests."""


class OptimizerEvaluator:
    revision = 0

    def __init__(
        self,
        options: OptimizerOptions,
        tree: Tree,
        models: Mapping[str, ModelSpec],
        marks: Mapping[str, Mark],
        context: RunContext,
    ) -> None:
        self._options = options
        self._models = models
        self._marks = marks
        self._context = context
        repository = options.repository
        self._snapshot = fetch_source(repository.source, tree, context.cache, context.environ, context.trust)
        self._target = open_target(self._snapshot, repository, context)
        self._name = repository.name or self._snapshot.name
        sizes = {file.path: len(file.data) for file in self._snapshot.files}
        modules = repository.select(self._target.modules, self._name)
        if options.lines is not None:
            modules = [module for module in modules if self._target.modules[module] in options.lines]
            if not modules:
                raise NothingToAimAt(f"none of the lines lies in a module of {self._name} that has a function")
        self._is_shared = options.scope == "package" and isinstance(self._target, PackageTarget)
        self._shared_runs: dict[str, Future[Any]] = {}
        self._sizes = {module: sizes[self._target.modules[module]] for module in modules}
        self._aims = {
            f"{self._name}:{id}": aim for id, aim in find_aims(options, self._target, modules, context).items()
        }
        self._notes = dict.fromkeys((*self._snapshot.notes, *self._target.notes))
        self._left_out: dict[str, set[str]] = {}  # modules, by the rest of the sentence that starts with their name
        # The other keys only say which cases there are.
        measures = options.model_dump(mode="json", include=set(options.MEASURING - {"repository", "seeds"}))
        self._measures = digest(measures, repository.model_dump(mode="json", exclude={"modules"}))
        self.cases = [
            Case(
                id=id,
                fingerprint=digest(self._measures, id),
                group=self._name,
                labels={"module": aim.module},
                settled=self._noted(_skipped(aim.why_left_out)) if aim.why_left_out else None,
            )
            for id, aim in self._aims.items()
        ]
        if len(self.cases) > 1:
            self._notes[_MEAN_OR_POOLED] = None
        self._bugs: dict[str, str] = {}
        self._embedder: Embedder | None = None
        self._opening = threading.Lock()
        # Each run in progress has a job. More than there are cores only help while some wait for a model.
        self._places = threading.Semaphore(context.options.jobs * (2 if options.model and not options.minutes else 1))

    @property
    def notes(self) -> Sequence[str]:
        states = list(self._bugs.values())
        counts = [
            f"{states.count(state)} {state}" for state in ("suspected", "confirmed", "dismissed") if state in states
        ]
        notes = [*self._notes, *(_describe_left_out(names, why) for why, names in self._left_out.items())]
        return [*sorted(notes), *([f"Bugs in {self._name}: {', '.join(counts)}."] if counts else [])]

    def prompts(self, case: Case, subject: OptimizerSubject) -> Sequence[Prompt]:
        module = self._aims[case.id].module
        variables = blank_variables(self._target, module, self._target.modules[module])
        variables |= {name: "x" * 200 for name, value in variables.items() if value == ""}
        variables["source"] = "x" * min(self._sizes[module], 6000)
        texts = [template.render(variables) for template in subject.prompts.values()]
        # A batch may take a second call, when the model asks for definitions.
        calls = 2 * self._iterations
        return [Prompt(text=max(texts, key=len))] * calls if texts else []

    def run(self, case: Case, subject: OptimizerSubject, model: Model | None, sample: SampleId) -> CaseResult:
        aim = self._aims[case.id]
        if sample.name != USUAL_SAMPLE.name:  # fresh samples call for a fresh search too
            aim = replace(aim, seed=int(digest(aim.seed, sample.name)[:7], 16))
        modules = list(self._sizes) if self._is_shared else [aim.module]
        limits, cache, context = self._limits(modules), self._context.cache, self._context

        def key(embedder: str) -> str:
            measures = (
                LOOP_VERSION,
                self._target.identity,
                self._measures,
                self._dismissed,
                context.options.exhaustive,
            )
            prices = subject.model.prices if isinstance(subject.model, ServedSpec) else ""
            return digest(
                measures, embedder, modules, aim.function, aim.seed, sample.name, fingerprint(subject.parts), prices
            )

        def compute() -> Any:
            with self._places:
                results = self._optimize(modules, aim, limits, subject, model, sample)
            return {name: result.model_dump(mode="json") for name, result in results.items()}

        def obtain() -> Any:
            if not limits.replays or context.options.full_logs or context.options.may_lose_model:
                return compute()
            # By the embedder that loads here, or a cached side could have had another than the one that runs now.
            return cache.fetch("optimizer", key(self._open_embedder().identity), compute)

        try:
            stored = self._once(key(""), obtain) if self._is_shared else obtain()
        except Unusable as error:  # not stored, as the machine may be the cause
            return self._noted(_skipped(str(error)))
        if subject.model and not subject.asks_model:
            self._notes[f"The model `{subject.model.name}` is never asked, so the score is that of the search."] = None
        return self._noted(CaseResult.model_validate(stored[aim.module]))

    def judge_reference(self, case: Case) -> CaseResult:
        return CaseResult(outcome=Outcome.SKIPPED, reason="the optimizer has no reference answer")

    def _once(self, key: str, obtain: Callable[[], Any]) -> Any:
        """The first of a package's cases makes the run, and the others wait for it."""
        own: Future[Any] = Future()
        if (shared := self._shared_runs.setdefault(key, own)) is own:
            try:
                own.set_result(self._context.pool.again_if_lost(obtain))
            except BaseException as error:
                own.set_exception(error)
        return shared.result()

    def close(self) -> None:
        if self._embedder:
            self._embedder.close()

    @property
    def _dismissed(self) -> list[str]:
        return sorted(id for id, mark in self._marks.items() if mark == "dismissed")

    @property
    def _iterations(self) -> int:
        return self._options.iterations or (
            FUNCTION_ITERATIONS if self._options.scope == "function" else DEFAULT_ITERATIONS
        )

    def _limits(self, modules: Sequence[str]) -> LoopLimits:
        options = self._options
        if options.minutes is None:
            return LoopLimits(iterations=self._iterations * len(modules))
        size = sum(self._sizes[module] for module in modules)
        share = self._context.options.jobs * size / sum(self._sizes[each.module] for each in self._aims.values())
        iterations = options.iterations and options.iterations * len(modules)
        return LoopLimits(iterations=iterations, seconds=60 * options.minutes * min(1.0, share))

    def _open_embedder(self) -> Embedder:
        with self._opening:
            self._embedder = self._embedder or open_embedder(self._options.embedding, self._context, self._models)
            return self._embedder

    def _optimize(
        self,
        modules: list[str],
        aim: Aim,
        limits: LoopLimits,
        subject: OptimizerSubject,
        model: Model | None,
        sample: SampleId,
    ) -> dict[str, CaseResult]:
        from ci_eval.testgen.loop import LoopPlan, optimize, optimize_package  # and numpy with it

        settings = Settings.model_validate({key: value for key, value in subject.settings.items() if key != "policy"})
        tuning = Tuning(seed=aim.seed, schedule=settings.schedule, learned=subject.settings.get("policy"))
        spec = subject.model
        plan = LoopPlan(
            module=modules[0],
            changed=aim.lines,
            is_brief=bool(aim.function),
            strategy=make_strategy(settings.strategy, tuning),
            limits=limits,
            settings=settings,
            seed=aim.seed,
            model_config=ModelConfig(spec=spec, model=model, templates=subject.prompts, sample=sample)
            if spec and model
            else None,
            existing_tests=self._options.repository.existing_tests,
            reruns=self._options.reruns,
            dismissed=frozenset(self._dismissed),
            scores_model=self._options.scored_tests == "model" and subject.asks_model,
            may_lose_model=self._context.options.may_lose_model,
        )
        target, embedder = self._target, self._open_embedder()
        if self._is_shared and isinstance(target, PackageTarget):
            results, left_out = optimize_package(target, modules, plan, embedder, self._context)
        else:
            results, left_out = [optimize(target, plan, embedder, self._context)], {}
        policy = {"strategy": settings.strategy, "learned": plan.strategy.learned()}
        skipped = {name: _skipped(reason) for name, reason in left_out.items()}
        return skipped | {result.module: _as_case(result, policy, plan.scores_model) for result in results}

    def _noted(self, result: CaseResult) -> CaseResult:
        """With the marks of today, which a cached run may not have had."""
        details = result.details
        if result.outcome is Outcome.SKIPPED:
            name, _, why = result.reason.partition(" ")
            self._left_out.setdefault(why, set()).add(name)
            return result
        if details["embedder"] != self._options.embedding.model or details["embedder"] == "lexical":
            self._notes[f"Similarity between tests: {details['embedder']}."] = None
        self._notes |= dict.fromkeys(details["notes"])
        bugs = [bug | {"status": self._marks.get(bug["id"], "suspected")} for bug in details["bugs"]]
        self._bugs.update((bug["id"], bug["status"]) for bug in bugs)
        return result.model_copy(update={"details": details | {"bugs": bugs}})


def _describe_left_out(names: set[str], why: str) -> str:
    others = f" The same holds for {plural(len(names) - 1, 'other module')}." if len(names) > 1 else ""
    return f"Left out: {min(names)} {why}.{others}"


def _skipped(reason: str) -> CaseResult:
    return CaseResult(outcome=Outcome.SKIPPED, reason=reason)


def _as_case(result: LoopResult, policy: Mapping[str, Any], scores_model: bool) -> CaseResult:
    hidden = ("spend", "receipts", "tallies", "scored")
    details = {name: value for name, value in asdict(result).items() if name not in hidden}
    won, whole, unit, tests = astuple(result.scored)
    if scores_model and not whole:
        return _skipped("code in which the project's own tests leave the model nothing to add")
    score = result.scored.share
    effect = f"kill {won} of {whole} mutants" if unit == "mutants" else f"cover {won} of {whole} lines (no mutants)"
    whose = f"{tests} tests of the model's" if scores_model else f"{result.tests} tests"
    notes = list(result.notes)
    if scores_model and (won, whole) != result.tallies["mutation_score" if unit == "mutants" else "line_coverage"]:
        notes.append("The score counts only what the model's tests add to the project's. The metrics count all tests.")
    details |= {"flaky": result.counts.get("flaky", 0), "policy": policy, "notes": notes}
    return CaseResult(
        outcome=Outcome.PASSED if score else Outcome.FAILED,
        score=score,
        output="\n".join(result.files.values())[:_MAX_OUTPUT],
        reason=f"{whose} {effect}; stopped after {len(result.curve)} iterations"
        + ("" if result.stop == "iterations" else f" ({result.stop})"),
        starved=sum("starved" in each for each in result.exchanges) / max(1, len(result.exchanges)),
        cost=result.spend,
        receipts=dict(result.receipts),
        tallies=dict(result.tallies),
        details=json.loads(json.dumps(details)),
        is_unanswered=scores_model and not tests,
    )
