"""Carries out a study's tasks, on targets that stay set up and warm from one run to the next."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any

from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, CiEvalError, SetupError
from ci_eval.sources import Snapshot
from ci_eval.study.design import BudgetLevel, Design, StudiedRepository
from ci_eval.study.metrics import measure
from ci_eval.study.paying import AccountedModel, SpendRecorder
from ci_eval.study.plan import FROZEN_KNOBS, RANDOM_KNOBS, StudyTask
from ci_eval.study.records import StudyRun
from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.embedding import open_embedder
from ci_eval.testgen.loop import LoopPlan, optimize, optimize_package
from ci_eval.testgen.options import Settings, Weights
from ci_eval.testgen.prompting import ModelConfig, blank_variables, built_in_templates
from ci_eval.testgen.result import LoopResult
from ci_eval.testgen.strategies import NEEDS_MODEL, make_strategy
from ci_eval.testgen.strategies.base import Strategy, Tuning
from ci_eval.testgen.target import PackageTarget, Target, Unusable, open_target

Learned = Mapping[str, Any] | None
# Imports, the project's tests and a JVM's first compilations would otherwise be charged to the first strategy.
_WARM_UP = LoopLimits(iterations=6, cpu_seconds=8)


@dataclass
class _OpenRepository:
    options: StudiedRepository
    target: Target
    modules: list[str]
    model_config: ModelConfig | None
    is_warm: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def groups(self) -> list[list[str]]:
        """The modules of each run."""
        is_shared = self.options.scope == "package" and isinstance(self.target, PackageTarget)
        return [self.modules] if is_shared else [[module] for module in self.modules]


class StudyRunner:
    """Safe to share between threads. Making one checks all that it can, and starts nothing."""

    def __init__(
        self,
        design: Design,
        snapshots: Mapping[str, Snapshot | SetupError],
        context: RunContext,
        recorder: SpendRecorder,
        stack: ExitStack,
    ) -> None:
        self._design, self._context = design, context
        self.notes: dict[str, None] = {}
        self._broken = {name: error for name, error in snapshots.items() if isinstance(error, SetupError)}
        self._repositories: dict[str, _OpenRepository] = {}
        model_configs: dict[str | None, ModelConfig] = {}
        for name in dict.fromkeys(each.model for each in design.options.repositories if each.model):
            spec = design.models[name]
            model = AccountedModel(spec, spec.open(context), recorder)
            stack.callback(model.close)
            model_configs[name] = ModelConfig(
                spec=spec, model=model, templates=design.prompts or built_in_templates(spec.style)
            )
        for repository in design.options.repositories:
            if isinstance(snapshot := snapshots[repository.label], Snapshot):
                target = open_target(snapshot, repository, context)
                modules = repository.select(target.modules, repository.label)
                opened = _OpenRepository(repository, target, modules, model_configs.get(repository.model))
                for template in opened.model_config.templates.values() if opened.model_config else ():
                    template.render(blank_variables(target, opened.modules[0], ""))
                self._repositories[repository.label] = opened
        self.embedder = open_embedder(design.options.embedding, context, design.models)
        stack.callback(self.embedder.close)

    def language(self, repository: str) -> str:
        return self._repositories[repository].target.language if repository in self._repositories else ""

    def carry_out(self, task: StudyTask) -> list[StudyRun]:
        """Raises only `BudgetExhausted`: any other fault is the result."""
        runs: list[StudyRun] = []
        learned: Learned = None
        try:
            for repository in task.learn_on:
                _, learned = self._optimize(replace(task, seed=task.seed + 1_000_000), repository, learned)
        except Exception as error:
            return self._failed(task.blanks, error)
        for repository in task.repositories:
            try:
                runs += self._measured(task, repository, learned)
            except Exception as error:  # one bad run must not end hours of others
                runs += self._failed([task.blank(repository, budget) for budget in task.budgets], error)
        return runs

    def _measured(self, task: StudyTask, repository: str, learned: Learned) -> list[StudyRun]:
        model = next(each.model for each in self._design.options.repositories if each.label == repository)
        if task.strategy in NEEDS_MODEL and model is None:
            skipped = {"status": "skipped", "reason": "it only prompts, and this repository has no model"}
            return [task.blank(repository, budget).model_copy(update=skipped) for budget in task.budgets]
        results, _ = self._optimize(task, repository, learned)
        runs = []
        for budget in task.budgets:
            metrics, curve = measure(results, budget, self._design.marks, is_whole=budget == task.budgets[-1])
            found = {"metrics": metrics, "curve": curve, "model": None if task.strategy == "b2" else model}
            stops = ", ".join(dict.fromkeys(result.stop for result in results)) if budget == task.budgets[-1] else ""
            runs.append(task.blank(repository, budget).model_copy(update=found | {"reason": stops}))
        return runs

    def _failed(self, blanks: list[StudyRun], error: Exception) -> list[StudyRun]:
        if isinstance(error, BudgetExhausted):
            raise error
        self._context.budget.check()  # a sandbox that was closed for the cap or a signal is no failure
        reason = str(error) if isinstance(error, CiEvalError) else f"a bug in ci-eval: {error!r}"
        reason = reason if len(reason) <= 500 else f"{reason[:200]} … {reason[-300:]}"
        return [run.model_copy(update={"status": "failed", "reason": reason}) for run in blanks]

    def _optimize(self, task: StudyTask, repository: str, learned: Learned) -> tuple[list[LoopResult], Learned]:
        opened, options = self._warm(repository), self._design.options
        results, latest = [], learned
        for modules in opened.groups:
            # A policy in training goes on from module to module; one under test starts each from the same place.
            start = latest if repository in task.learn_on else learned
            tuning = Tuning(seed=task.seed, frozen_knobs=task.variant == FROZEN_KNOBS, learned=start)
            make_plan = partial(
                LoopPlan,
                limits=_share(task.budgets[-1], len(opened.groups)),
                settings=Settings(
                    reward=Weights(**task.weights), generators=options.generators, patience=options.patience
                ),
                seed=task.seed,
                model_config=opened.model_config,
                existing_tests=opened.options.existing_tests,
                reruns=options.reruns if task.phase == "main" else 0,
                dismissed=frozenset(id for id, mark in self._design.marks.items() if mark == "dismissed"),
                minimises=False,
            )
            strategy = "random" if task.variant == RANDOM_KNOBS else task.strategy
            attempt = partial(self._attempt, opened, modules, make_plan, partial(make_strategy, strategy, tuning))
            result, latest = self._context.pool.again_if_lost(attempt)
            results.append(result)
        return results, latest

    def _attempt(
        self,
        opened: _OpenRepository,
        modules: list[str],
        make_plan: Callable[..., LoopPlan],
        new_strategy: Callable[[], Strategy],
    ) -> tuple[LoopResult, Learned]:
        """With a strategy of its own, as one that has seen half a run would leave that half out."""
        plan = make_plan(strategy=new_strategy())
        return self._run(opened, modules, plan), plan.strategy.learned()

    def _run(self, opened: _OpenRepository, modules: list[str], plan: LoopPlan) -> LoopResult:
        target = opened.target
        if opened.options.scope == "module" or not isinstance(target, PackageTarget):
            return optimize(target, replace(plan, module=modules[0]), self.embedder, self._context)
        parts, left_out = optimize_package(target, modules, plan, self.embedder, self._context)
        self.notes.update((f"Left out of {opened.options.label}: {reason}.", None) for reason in left_out.values())
        tallies = {
            name: (sum(each.tallies[name][0] for each in parts), sum(each.tallies[name][1] for each in parts))
            for name in parts[0].tallies
        }
        return replace(
            parts[0],
            tallies=tallies,
            tests=sum(each.tests for each in parts),
            bugs=tuple(bug for each in parts for bug in each.bugs),
            functions_touched=sum(each.functions_touched for each in parts),
            similarity=fmean(each.similarity for each in parts),
        )

    def _warm(self, repository: str) -> _OpenRepository:
        if repository in self._repositories:
            opened = self._repositories[repository]
            with opened.lock:
                if not opened.is_warm and repository not in self._broken:
                    try:
                        opened.modules = self._usable_modules(opened)
                        opened.is_warm = True
                    except SetupError as error:
                        self._broken[repository] = error
        if repository in self._broken:
            raise SetupError(str(self._broken[repository]))
        return self._repositories[repository]

    def _usable_modules(self, opened: _OpenRepository) -> list[str]:
        usable, refusal = [], ""
        is_timed = any(budget.cpu_seconds for budget in self._design.options.budgets)
        for modules in opened.groups:
            strategy, limits = make_strategy("b2", Tuning(seed=-1)), _WARM_UP if is_timed else LoopLimits(iterations=0)
            plan = LoopPlan(
                strategy=strategy,
                limits=limits,
                reruns=0,
                minimises=False,
                existing_tests=opened.options.existing_tests,
            )
            try:
                self._run(opened, modules, plan)
                usable += modules
            except Unusable as error:
                refusal = str(error)
                self.notes[f"Left out of {opened.options.label}: {error}."] = None
        if not usable:
            raise SetupError(refusal)
        return usable


def _share(budget: BudgetLevel, modules: int) -> LoopLimits:
    return LoopLimits(
        iterations=budget.iterations and max(1, budget.iterations // modules),
        cpu_seconds=budget.cpu_seconds and budget.cpu_seconds / modules,
        usd=budget.usd and budget.usd / modules,
    )
