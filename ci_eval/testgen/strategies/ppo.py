"""Proximal policy optimisation: a clipped objective, generalised advantages, an entropy bonus and Adam.

The state is the coverage map and its worst gaps. The policy picks a gap, then a generator, then each knob, each by a
softmax over the choices that are valid there, which is how the rest are masked. Policy and value are linear in named
features: a run has too few steps for a network, and names let training go on over several runs and repositories.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ci_eval.testgen.strategies.base import Observation, Tuning
from ci_eval.testgen.strategies.gaps import (
    Features,
    OpenFunction,
    coverage_map,
    crossed,
    gap_features,
    repository_features,
)
from ci_eval.testgen.strategies.knobs import Knobs
from ci_eval.testgen.strategies.learner import Decision, Learner
from ci_eval.testgen.strategies.linear import PRIOR_WEIGHTS, Array, Vocabulary
from ci_eval.testgen.strategies.saved import Learned

CLIP, ENTROPY_BONUS = 0.2, 0.02
_WORST_GAPS = 8
_ROLLOUT, _EPOCHS, _LEARNING_RATE = 8, 6, 0.02
# A batch's worth shows almost at once; what it leaves for later is mostly tests to mutate.
DISCOUNT, TRACE_DECAY = 0.5, 0.5
_PRIOR_SHARPNESS = 2.0


@dataclass
class Transition:
    state: Array
    heads: list[tuple[Array, int]]  # the features of each valid choice, and the one taken
    log_probability: float = 0.0
    value: float = 0.0
    reward: float = 0.0


class Ppo(Learner):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self._vocabulary = Vocabulary()
        self._weights: Array = np.zeros(0)
        self._moments: Array = np.zeros((2, 0))
        self._updates = 0
        self._rollout: list[Transition] = []
        self._step = Transition(np.zeros(0), [])

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision:
        state = {"bias": 1.0, "spent": observation.spent} | repository_features(observation) | coverage_map(observation)
        worst = gaps[:_WORST_GAPS]
        largest = max(gap.size for gap in gaps)
        features = [gap_features(gap, largest) for gap in worst]
        (seen,) = self._matrix([crossed("value", state | features[0])])
        if len(self._rollout) >= _ROLLOUT:
            self._train(_dot(seen, self._weights))
        self._step = Transition(seen, [], value=_dot(seen, self._weights))

        place = self._sample(features)
        gap, context = worst[place], state | features[place]
        rows = [self._ledger.history(each, gap) | crossed(each.name, context) for each in gap.generators]
        generator = gap.generators[self._sample(rows)]
        knobs = {}
        for knob, choices in self._levels(generator, observation).items():
            brief = {"bias": 1.0, generator.name: 1.0, "uncovered": context["uncovered"], "barren": context["barren"]}
            knobs[knob] = choices[self._sample([crossed(f"{knob}={choice}", brief) for choice in choices])]
        return generator, gap, Knobs(**knobs)

    def _update(self, reward: float) -> None:
        self._step.reward = reward
        self._rollout.append(self._step)

    def _export(self) -> Learned:
        if len(self._rollout) > 1:
            self._train(self._rollout[-1].value)
        return Learned(weights=self._prior.weights | self._vocabulary.named(self._weights))

    def _matrix(self, rows: Sequence[Features]) -> Array:
        matrix = self._vocabulary.matrix(rows)
        if new := self._vocabulary.names[len(self._weights) :]:
            start = [self._prior.weights.get(name, _PRIOR_SHARPNESS * PRIOR_WEIGHTS.get(name, 0.0)) for name in new]
            self._weights = np.append(self._weights, start)
            self._moments = np.pad(self._moments, ((0, 0), (0, len(new))))
        return matrix

    def _sample(self, rows: Sequence[Features]) -> int:
        matrix = self._matrix(rows)
        logs = log_softmax(matrix, self._weights)
        (taken,) = self._rng.choices(range(len(rows)), np.exp(logs).tolist())
        self._step.heads.append((matrix, taken))
        self._step.log_probability += float(logs[taken])
        return taken

    def _train(self, next_value: float) -> None:
        steps, self._rollout = self._rollout, []
        advantages = estimate_advantages(steps, next_value)
        returns = advantages + [step.value for step in steps]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 0.1)
        for _ in range(_EPOCHS):
            _, gradient = objective(self._weights, steps, advantages, returns)
            self._updates += 1
            decay = np.array([[0.9], [0.999]])
            self._moments = decay * self._moments + (1 - decay) * np.stack([gradient, gradient**2])
            mean, square = self._moments / (1 - decay**self._updates)
            self._weights = self._weights + _LEARNING_RATE * mean / (np.sqrt(square) + 1e-3)


def estimate_advantages(steps: Sequence[Transition], next_value: float) -> Array:
    advantages = np.zeros(len(steps))
    ahead = 0.0
    for index, step in reversed(list(enumerate(steps))):
        surprise = step.reward + DISCOUNT * next_value - step.value
        advantages[index] = ahead = surprise + DISCOUNT * TRACE_DECAY * ahead
        next_value = step.value
    return advantages


def objective(weights: Array, steps: Sequence[Transition], advantages: Array, returns: Array) -> tuple[float, Array]:
    """What training maximises, and its gradient."""
    total, gradient = 0.0, np.zeros_like(weights)
    for step, advantage, target in zip(steps, advantages, returns, strict=True):
        log_probability, score = 0.0, np.zeros_like(weights)
        for matrix, taken in step.heads:
            width = matrix.shape[1]
            logs = log_softmax(matrix, weights)
            chances = np.exp(logs)
            entropy = -float(chances @ logs)
            log_probability += logs[taken]
            score[:width] += matrix[taken] - chances @ matrix
            total += ENTROPY_BONUS * entropy
            gradient[:width] -= ENTROPY_BONUS * (chances * (logs + entropy)) @ matrix
        ratio = np.exp(log_probability - step.log_probability)
        clipped = min(1 + CLIP, max(1 - CLIP, ratio))
        if ratio * advantage <= clipped * advantage:
            gradient += ratio * advantage * score
        error = target - _dot(step.state, weights)
        total += min(ratio * advantage, clipped * advantage) - error**2 / 2
        gradient[: len(step.state)] += error * step.state
    return total / len(steps), gradient / len(steps)


def log_softmax(matrix: Array, weights: Array) -> Array:
    logits = matrix @ weights[: matrix.shape[1]]
    logits -= logits.max()
    return np.asarray(logits - np.log(np.exp(logits).sum()))


def _dot(features: Array, weights: Array) -> float:
    # The weights grow as new features are met, so a vector made earlier may be shorter.
    return float(features @ weights[: len(features)])
