"""Bayesian optimisation of mixed continuous and categorical knobs, with optuna's tree-structured Parzen estimator."""

from __future__ import annotations

from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ci_eval.testgen.strategies.base import (
    MAX_BATCH,
    MAX_FUZZ_BUDGET,
    MAX_TEMPERATURE,
    MIN_FUZZ_BUDGET,
    Observation,
    Tuning,
)
from ci_eval.testgen.strategies.gaps import OpenFunction
from ci_eval.testgen.strategies.knobs import Knobs
from ci_eval.testgen.strategies.learner import Decision, Learner, gap_at, open_generators
from ci_eval.testgen.strategies.saved import Learned, TriedKnobs

# What pays drifts as coverage fills up, so old trials are forgotten. That also bounds the cost of a step.
_MEMORY = 60
_RANDOM_TRIALS = 8
_RANGES: dict[str, FloatDistribution | IntDistribution] = {
    "depth": FloatDistribution(0, 1),
    "temperature": FloatDistribution(0, MAX_TEMPERATURE),
    "fuzz_budget": IntDistribution(MIN_FUZZ_BUDGET, MAX_FUZZ_BUDGET, log=True),
    "batch_size": IntDistribution(4, MAX_BATCH, log=True),
}

Space = dict[str, dict[str, BaseDistribution]]  # by generator, then by knob


class Bayes(Learner):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._trials = list(self._prior.trials)
        self._asked: dict[str, Any] = {}
        self._space: Space = {}
        self._study: optuna.Study | None = None
        self._number = 0

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision:
        generators = {generator.name: generator for generator in open_generators(observation, gaps)}
        space: Space = {
            name: {"depth": _RANGES["depth"]}
            | {
                knob: _RANGES.get(knob) or CategoricalDistribution(choices)
                for knob, choices in self._levels(generator, observation).items()
            }
            for name, generator in generators.items()
        }
        if self._study is None or space != self._space or self._number >= _MEMORY * 3 // 2:
            self._study, self._space = self._recall(space), space
        trial = self._study.ask()
        self._number = trial.number
        name = trial.suggest_categorical("generator", list(space))
        knobs = {knob: _suggest(trial, f"{name}.{knob}", distribution) for knob, distribution in space[name].items()}
        self._asked = {"generator": name, **knobs}
        depth = knobs.pop("depth")
        return generators[name], gap_at(depth, generators[name], gaps), Knobs(**knobs)

    def _update(self, reward: float) -> None:
        assert self._study is not None
        self._study.tell(self._number, reward)
        self._trials.append(TriedKnobs(reward=reward, **self._asked))

    def _export(self) -> Learned:
        return Learned(trials=tuple(self._trials[-_MEMORY:]))

    def _recall(self, space: Space) -> optuna.Study:
        """A study of the latest trials that fit the space: optuna allows a study's choices no change."""
        sampler = optuna.samplers.TPESampler(seed=self._rng.getrandbits(31), n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler, study_name="knobs")
        for trial in [each for each in self._trials if each.generator in space][-_MEMORY:]:
            params: dict[str, Any] = {"generator": trial.generator}
            distributions: dict[str, BaseDistribution] = {"generator": CategoricalDistribution(list(space))}
            for knob, distribution in space[trial.generator].items():
                if _holds(distribution, value := getattr(trial, knob)):
                    params[f"{trial.generator}.{knob}"] = value
                    distributions[f"{trial.generator}.{knob}"] = distribution
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=trial.reward))
        return study


def _suggest(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, FloatDistribution):
        return trial.suggest_float(name, distribution.low, distribution.high)
    if isinstance(distribution, IntDistribution):
        return trial.suggest_int(name, distribution.low, distribution.high, log=True)
    assert isinstance(distribution, CategoricalDistribution)
    return trial.suggest_categorical(name, distribution.choices)


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return value is not None and bool(distribution.low <= value <= distribution.high)
    return isinstance(distribution, CategoricalDistribution) and value in distribution.choices
