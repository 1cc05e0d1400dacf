"""Contextual bandits over one Bayesian linear model: Thompson sampling and LinUCB.

An arm is a generation policy: a generator with a setting of its knobs. The context is the metrics of the repository
and of the function aimed at. Arms share the weights of the features that they have in common, since a run has tens of
steps and hundreds of arms.
"""

from __future__ import annotations

import itertools
from abc import abstractmethod

import numpy as np

from ci_eval.testgen.strategies.base import Generator, Observation, Tuning
from ci_eval.testgen.strategies.gaps import Features, OpenFunction, crossed, gap_features, repository_features
from ci_eval.testgen.strategies.knobs import Knobs
from ci_eval.testgen.strategies.learner import Decision, Learner
from ci_eval.testgen.strategies.linear import PRIOR_WEIGHTS, Array, Vocabulary
from ci_eval.testgen.strategies.saved import Learned

_GAPS_CONSIDERED = 16
_NOISE = 0.5
_SHARED_VARIANCE, _CROSSED_VARIANCE = 0.25, 0.06
# A weight from another repository keeps at least this share of a new one's variance, so that it can be unlearned.
_DOUBT = 0.3


class _LinearBandit(Learner):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self._chance = np.random.default_rng(self._rng.getrandbits(64))
        self._vocabulary = Vocabulary()
        self._mean: Array = np.zeros(0)
        self._covariance: Array = np.zeros((0, 0))
        self._played: Array = np.zeros(0)

    @abstractmethod
    def _scores(self, contexts: Array, settings: Array, pairs: tuple[list[int], list[int]]) -> Array:
        """For each pair of a context's row and a setting's row; an arm's features are their sum."""

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision:
        largest = max(gap.size for gap in gaps)
        repository = repository_features(observation)
        places: list[tuple[Generator, OpenFunction]] = []
        arms: list[Knobs] = []
        context_rows: list[Features] = []
        setting_rows: list[Features] = []
        pairs: tuple[list[int], list[int]] = ([], [])
        for generator in observation.generators:
            first_place, first_arm = len(places), len(arms)
            for gap in [gap for gap in gaps if generator in gap.generators][:_GAPS_CONSIDERED]:
                context = repository | gap_features(gap, largest) | self._ledger.history(generator, gap)
                places.append((generator, gap))
                context_rows.append({"bias": 1.0, generator.name: 1.0} | context | crossed(generator.name, context))
            choices = self._levels(generator, observation)
            for setting in itertools.product(*choices.values()):
                knobs = dict(zip(choices, setting, strict=True))
                arms.append(Knobs(**knobs))
                marks = {f"{knob}={value}": 0.5 for knob, value in knobs.items()}
                setting_rows.append(marks | crossed(generator.name, marks))
            for place, arm in itertools.product(range(first_place, len(places)), range(first_arm, len(arms))):
                pairs[0].append(place)
                pairs[1].append(arm)
        rows = self._vocabulary.matrix(context_rows + setting_rows)
        self._grow()
        contexts, settings = rows[: len(places)], rows[len(places) :]
        scores = np.round(self._scores(contexts, settings, pairs), 9)  # so that ties fall alike on every processor
        best = self._rng.choice(np.flatnonzero(scores == scores.max()).tolist())
        place, arm = pairs[0][best], pairs[1][best]
        self._played = contexts[place] + settings[arm]
        return (*places[place], arms[arm])

    def _update(self, reward: float) -> None:
        spread = self._covariance @ self._played
        variance = _NOISE + self._played @ spread
        self._mean = self._mean + spread * (reward - self._played @ self._mean) / variance
        self._covariance = self._covariance - np.outer(spread, spread) / variance

    def _export(self) -> Learned:
        return Learned(
            weights=self._prior.weights | self._vocabulary.named(self._mean),
            variances=self._prior.variances | self._vocabulary.named(np.diag(self._covariance)),
        )

    def _grow(self) -> None:
        """Give each feature that is new its prior."""
        known = len(self._mean)
        names = self._vocabulary.names[known:]
        if not names:
            return
        means = [self._prior.weights.get(name, PRIOR_WEIGHTS.get(name, 0.0)) for name in names]
        self._mean = np.append(self._mean, means)
        self._covariance = np.pad(self._covariance, (0, len(names)))
        for index, name in enumerate(names, known):
            fresh = _CROSSED_VARIANCE if "×" in name else _SHARED_VARIANCE
            self._covariance[index, index] = max(_DOUBT * fresh, self._prior.variances.get(name, fresh))


class Thompson(_LinearBandit):
    """Plays the arm that is best under one draw from the posterior."""

    # The full posterior over so many weights explores for longer than a run lasts.
    _SPREAD = 0.6

    def _scores(self, contexts: Array, settings: Array, pairs: tuple[list[int], list[int]]) -> Array:
        noise = np.linalg.cholesky(self._covariance) @ self._chance.standard_normal(len(self._mean))
        weights = self._mean + self._SPREAD * noise
        return np.asarray((contexts @ weights)[pairs[0]] + (settings @ weights)[pairs[1]])


class UpperBound(_LinearBandit):
    """Plays the arm with the highest upper confidence bound."""

    _WIDTH = 1.0

    def _scores(self, contexts: Array, settings: Array, pairs: tuple[list[int], list[int]]) -> Array:
        spread = contexts @ self._covariance
        variances = (
            (spread * contexts).sum(axis=1)[pairs[0]]
            + ((settings @ self._covariance) * settings).sum(axis=1)[pairs[1]]
            + 2 * (spread @ settings.T)[pairs[0], pairs[1]]
        )
        means = (contexts @ self._mean)[pairs[0]] + (settings @ self._mean)[pairs[1]]
        return np.asarray(means + self._WIDTH * np.sqrt(np.maximum(variances, 0)))
