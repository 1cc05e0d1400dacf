"""Carries out a study's tasks, on targets that stay set up and warm from one run to the next."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from ci_eval.errors import BudgetExhausted, CiEvalError, SetupError
from ci_eval.sources import Snapshot
from ci_eval.study.design import BudgetLevel, Design, StudiedRepository
from ci_eval.study.metrics import measure
from ci_eval.study.paying import Account, AccountedModel
from ci_eval.study.plan import FROZEN_KNOBS, RANDOM_KNOBS, Task
from ci_eval.study.records import StudyRun
from ci_eval.suites.base import Services
from ci_eval.suites.optimizer.embedding import open_embedder
from ci_eval.suites.optimizer.languages import open_target
from ci_eval.suites.optimizer.limits import Limits
from ci_eval.suites.optimizer.loop import Plan, optimize
from ci_eval.suites.optimizer.options import Settings, Weights
from ci_eval.suites.optimizer.prompting import Author, blank_variables, built_in_templates
from ci_eval.suites.optimizer.result import Result
from ci_eval.suites.optimizer.strategies import NEEDS_MODEL, make_strategy
from ci_eval.suites.optimizer.strategies.base import Tuning
from ci_eval.suites.optimizer.target import Target, Unusable

Learned = Mapping[str, Any] | None
# Imports and a JVM's first compilations would otherwise be charged to whichever strategy ran first.
_WARM_UP = Limits(iterations=6, cpu_seconds=8)


@dataclass
class _Site:
    options: StudiedRepository
    target: Target
    modules: list[str]
    author: Author | None
    is_warm: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Laboratory:
    """Safe to share between threads. Making one checks all that it can, and starts nothing."""

    def __init__(
        self,
        design: Design,
        snapshots: Mapping[str, Snapshot | SetupError],
        services: Services,
        account: Account,
        stack: ExitStack,
    ) -> None:
        self._design, self._services = design, services
        self.notes: dict[str, None] = {}
        self._broken = {name: error for name, error in snapshots.items() if isinstance(error, SetupError)}
        self._sites: dict[str, _Site] = {}
        authors: dict[str | None, Author] = {}
        for name in dict.fromkeys(each.model for each in design.options.repositories if each.model):
            spec = design.models[name]
            model = AccountedModel(spec, spec.open(services), account)
            stack.callback(model.close)
            authors[name] = Author(spec=spec, model=model, templates=design.prompts or built_in_templates(spec.style))
        for repository in design.options.repositories:
            if isinstance(snapshot := snapshots[repository.label], Snapshot):
                target = open_target(snapshot, repository, services)
                stack.callback(target.close)
                modules = repository.select(target.modules, repository.label)
                site = _Site(repository, target, modules, authors.get(repository.model))
                for template in site.author.templates.values() if site.author else ():
                    template.render(blank_variables(target, site.modules[0], ""))
                self._sites[repository.label] = site
        self.embedder = open_embedder(design.options.embedding, services, design.models)
        stack.callback(self.embedder.close)

    def language(self, repository: str) -> str:
        return self._sites[repository].target.language if repository in self._sites else ""

    def carry_out(self, task: Task) -> list[StudyRun]:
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

    def _measured(self, task: Task, repository: str, learned: Learned) -> list[StudyRun]:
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
        self._services.budget.check()  # a sandbox that was closed for the cap or a signal is no failure
        reason = str(error) if isinstance(error, CiEvalError) else f"a bug in ci-eval: {error!r}"
        reason = reason if len(reason) <= 500 else f"{reason[:200]} … {reason[-300:]}"
        return [run.model_copy(update={"status": "failed", "reason": reason}) for run in blanks]

    def _optimize(self, task: Task, repository: str, learned: Learned) -> tuple[list[Result], Learned]:
        site, options = self._warm(repository), self._design.options
        results, latest = [], learned
        for module in site.modules:
            # A policy in training goes on from module to module; one under test starts each from the same place.
            start = latest if repository in task.learn_on else learned
            tuning = Tuning(seed=task.seed, frozen_knobs=task.variant == FROZEN_KNOBS, learned=start)
            plan = Plan(
                module=module,
                strategy=make_strategy("random" if task.variant == RANDOM_KNOBS else task.strategy, tuning),
                limits=_share(task.budgets[-1], len(site.modules)),
                settings=Settings(
                    reward=Weights(**task.weights), generators=options.generators, patience=options.patience
                ),
                seed=task.seed,
                author=site.author,
                existing_tests=site.options.existing_tests,
                reruns=options.reruns if task.phase == "main" else 0,
                dismissed=frozenset(id for id, mark in self._design.marks.items() if mark == "dismissed"),
                minimises=False,
            )
            results.append(optimize(site.target, plan, self.embedder, self._services))
            latest = plan.strategy.learned()
        return results, latest

    def _warm(self, repository: str) -> _Site:
        if repository in self._sites:
            site = self._sites[repository]
            with site.lock:
                if not site.is_warm and repository not in self._broken:
                    self._services.announce(f"Setting up {repository}")
                    try:
                        site.modules = self._usable_modules(site)
                        site.is_warm = True
                    except SetupError as error:
                        self._broken[repository] = error
        if repository in self._broken:
            raise SetupError(str(self._broken[repository]))
        return self._sites[repository]

    def _usable_modules(self, site: _Site) -> list[str]:
        usable, refusal = [], ""
        is_timed = any(budget.cpu_seconds for budget in self._design.options.budgets)
        for module in site.modules:
            strategy, limits = make_strategy("b2", Tuning(seed=-1)), _WARM_UP if is_timed else Limits(iterations=0)
            plan = Plan(module=module, strategy=strategy, limits=limits, reruns=0, minimises=False)
            try:
                optimize(site.target, plan, self.embedder, self._services)
                usable.append(module)
            except Unusable as error:
                refusal = str(error)
                self.notes[f"Left out of {site.options.label}: {error}."] = None
        if not usable:
            raise SetupError(refusal)
        return usable


def _share(budget: BudgetLevel, modules: int) -> Limits:
    return Limits(
        iterations=budget.iterations and max(1, budget.iterations // modules),
        cpu_seconds=budget.cpu_seconds and budget.cpu_seconds / modules,
        usd=budget.usd and budget.usd / modules,
    )
