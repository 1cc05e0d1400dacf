"""Which runs a study consists of."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ci_eval.study.analysis import BASELINES, GIVEN, pilot_gains
from ci_eval.study.design import BudgetLevel, StudyOptions
from ci_eval.study.records import Phase, StudyRun

Weights = Mapping[str, float]
FROZEN_KNOBS, RANDOM_KNOBS = "frozen knobs", "random knobs"
_GAINS, _PENALTIES = ("coverage", "mutation", "failures"), ("redundancy", "cost")
# A pilot is small, so this is lenient; but with no test at all it would mostly pick the luckiest weights.
_PILOT_LEVEL = 0.1


@dataclass(frozen=True, kw_only=True)
class StudyTask:
    """One run of the optimizer on each of some repositories. A shard is a set of these."""

    phase: Phase
    strategy: str
    repositories: tuple[str, ...]
    budgets: tuple[BudgetLevel, ...]  # it runs at the last, and the others are read from its curve
    seed: int
    weights: Weights
    variant: str = ""
    learn_on: tuple[str, ...] = ()  # runs that come first, in order, and are not recorded

    def blank(self, repository: str, budget: BudgetLevel) -> StudyRun:
        return StudyRun(
            phase=self.phase,
            strategy=self.strategy,
            repository=repository,
            budget=budget.label,
            seed=self.seed,
            variant=self.variant,
            weights=dict(self.weights),
            read_from=None if budget == self.budgets[-1] else self.budgets[-1].label,
        )

    @property
    def blanks(self) -> list[StudyRun]:
        return [self.blank(repository, budget) for repository in self.repositories for budget in self.budgets]


def pilot_tasks(options: StudyOptions) -> list[StudyTask]:
    pilot = options.pilot
    if pilot is None:
        return []
    return [
        StudyTask(
            phase="pilot",
            strategy=pilot.strategy,
            repositories=(pilot.repository,),
            budgets=budgets,
            seed=seed,
            weights=weights,
            variant=variant,
        )
        for seed in range(pilot.seeds)
        for variant, weights in _candidates(options).items()
        for budgets in _shared(options, options.budgets)
    ]


def tuned_weights(options: StudyOptions, pilot_runs: Sequence[StudyRun]) -> dict[str, Weights]:
    """By budget: α, β and γ from the pilot at the last budget, and λ and μ from the pilot at that budget."""
    candidates = _candidates(options)
    given = candidates[GIVEN]

    def best(names: tuple[str, ...], budget: BudgetLevel) -> Weights:
        better = [
            (each.gain.mean, each.subject)
            for each in pilot_gains(pilot_runs, budget.label)
            if each.gain.mean > 0 and each.p <= _PILOT_LEVEL
            if any(candidates[each.subject][name] != given[name] for name in names)
        ]
        return {name: candidates[max(better, default=(0, GIVEN))[1]][name] for name in names}

    mix = best(_GAINS, options.budgets[-1])
    return {budget.label: {**mix, **best(_PENALTIES, budget)} for budget in options.budgets}


def later_tasks(options: StudyOptions, weights: Mapping[str, Weights]) -> list[StudyTask]:
    """Seed by seed, so that a study that is cut short is still balanced."""
    return [task for seed in range(options.seeds) for task in _tasks_of_seed(options, weights, seed)]


def _tasks_of_seed(options: StudyOptions, weights: Mapping[str, Weights], seed: int) -> Iterator[StudyTask]:
    def task(phase: Phase, strategy: str, repositories: Sequence[str], budgets: tuple[BudgetLevel, ...]) -> StudyTask:
        own = weights[budgets[-1].label]
        return StudyTask(
            phase=phase, strategy=strategy, repositories=(*repositories,), budgets=budgets, seed=seed, weights=own
        )

    alike: dict[str, list[BudgetLevel]] = {}
    for budget in options.budgets:
        alike.setdefault(repr(weights[budget.label]), []).append(budget)
    for repository in options.main_repositories:
        for strategy in options.strategies:
            # A baseline ignores the weights, so one run serves every budget.
            for group in [list(options.budgets)] if strategy in BASELINES else alike.values():
                yield from (task("main", strategy, [repository], budgets) for budgets in _shared(options, group))
    if ablations := options.ablations:
        for repository in ablations.repositories:
            whole = task("ablation", ablations.strategy, [repository], (options.budget(ablations.budget),))
            for term in (*_GAINS, *_PENALTIES):
                yield replace(whole, variant=f"no {term} term", weights=_without(whole.weights, term))
            yield from (replace(whole, variant=variant) for variant in (FROZEN_KNOBS, RANDOM_KNOBS))
    for transfer in options.transfer:
        for strategy in transfer.strategies:
            use = task("transfer", strategy, transfer.apply_to, (options.budget(transfer.budget),))
            yield replace(use, variant=f"from {', '.join(transfer.learn_on)}", learn_on=transfer.learn_on)


def _shared(options: StudyOptions, budgets: Sequence[BudgetLevel]) -> list[tuple[BudgetLevel, ...]]:
    return [tuple(budgets)] if options.share_runs else [(budget,) for budget in budgets]


def _candidates(options: StudyOptions) -> dict[str, Weights]:
    given = options.reward.model_dump()
    found: dict[str, Weights] = {GIVEN: given}
    if pilot := options.pilot:
        for names, letters, listed in ((_GAINS, "αβγ", pilot.gains), (_PENALTIES, "λμ", pilot.penalties)):
            for values in listed:
                weights = given | dict(zip(names, values, strict=True))
                if weights != given:
                    found[" ".join(f"{letter}={value:g}" for letter, value in zip(letters, values, strict=True))] = (
                        weights
                    )
    return found


def _without(weights: Weights, term: str) -> Weights:
    """α, β and γ still sum to 1."""
    if term in _PENALTIES:
        return {**weights, term: 0.0}
    others = [name for name in _GAINS if name != term]
    rest = sum(weights[name] for name in others)
    return {**weights, term: 0.0, **{name: weights[name] / rest if rest else 0.5 for name in others}}
