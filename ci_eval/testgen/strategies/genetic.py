"""A steady-state genetic algorithm over two populations.

Recipes (a generator, its knobs and the sentences added to its prompt) are bred here, by tournament, uniform crossover
and mutation. Tests are the second population: the pool. A share of the steps picks parents from it by tournament and
has the language's own generators splice their inputs and assertions, or twist their values towards boundaries.
"""

from __future__ import annotations

from typing import Any

from ci_eval.testgen.strategies.base import (
    MAX_BATCH,
    MAX_FUZZ_BUDGET,
    MAX_TEMPERATURE,
    MIN_FUZZ_BUDGET,
    Generator,
    Observation,
    Tuning,
)
from ci_eval.testgen.strategies.gaps import OpenFunction
from ci_eval.testgen.strategies.knobs import Knobs
from ci_eval.testgen.strategies.learner import Decision, Learner, gap_at, open_generators
from ci_eval.testgen.strategies.saved import Learned, TriedKnobs

HINTS = (
    "Try empty, zero and negative inputs.",
    "Try values just below, at and just above each limit in the code.",
    "Check which inputs raise an error, and its message.",
    "Assert exact results, not only their type or truth.",
    "Check a round trip, or a relation between two calls.",
    "Leave each optional argument out once, and pass it once.",
    "Keep each test to one call and one assertion.",
)
_POPULATION, _TOURNAMENT = 12, 3
_MUTATION_RATE = 0.2
_TEST_BREEDING_RATE = 0.15
# A recipe that paid long ago has used up what it could find.
_AGEING = 0.93
_LIMITS = {"fuzz_budget": (MIN_FUZZ_BUDGET, MAX_FUZZ_BUDGET), "batch_size": (2, MAX_BATCH)}


class Genetic(Learner):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self._population = list(self._prior.trials[:_POPULATION])
        self._founders = {recipe.generator for recipe in self._population}
        self._child: dict[str, Any] = {}

    def _decide(self, observation: Observation, gaps: list[OpenFunction]) -> Decision:
        generators = {generator.name: generator for generator in open_generators(observation, gaps)}
        living = [recipe for recipe in self._population if recipe.generator in generators]
        parents = [self._select(living), self._select(living)] if living else []
        generator = self._inherit_generator(generators, parents)
        self._founders.add(generator.name)

        choices = self._levels(generator, observation)
        knobs = {knob: self._inherit(knob, valid, parents) for knob, valid in choices.items()}
        if generator.uses_model:
            knobs["hints"] = self._inherit_hints(parents)
        depth = self._rng.choice(parents).depth if parents else 0.0
        if self._rng.random() < _MUTATION_RATE:
            depth = min(1.0, abs(depth + self._rng.gauss(0, 0.3)))
        self._child = {"generator": generator.name, "depth": depth, **knobs}
        return generator, gap_at(depth, generator, gaps), Knobs(**knobs)

    def _update(self, reward: float) -> None:
        floor = min([reward, *(recipe.reward for recipe in self._population)])
        aged = [
            recipe.model_copy(update={"reward": floor + _AGEING * (recipe.reward - floor)})
            for recipe in self._population
        ]
        ranked = sorted([TriedKnobs(reward=reward, **self._child), *aged], key=lambda recipe: -recipe.reward)
        self._population = ranked[:_POPULATION]

    def _export(self) -> Learned:
        return Learned(trials=tuple(self._population))

    def _select(self, living: list[TriedKnobs]) -> TriedKnobs:
        return max(self._rng.choices(living, k=_TOURNAMENT), key=lambda recipe: recipe.reward)

    def _inherit_generator(self, generators: dict[str, Generator], parents: list[TriedKnobs]) -> Generator:
        untried = [each for name, each in generators.items() if name not in self._founders]
        # In an inherited population, those that are missing have died out. Mutation can bring them back.
        if untried and not (self._prior.trials and parents):
            return untried[0]
        breeders = [each for each in generators.values() if each.parents]
        if breeders and self._rng.random() < _TEST_BREEDING_RATE:
            return self._rng.choice(breeders)
        if not parents or self._rng.random() < _MUTATION_RATE / 2:
            return self._rng.choice(list(generators.values()))
        return generators[self._rng.choice(parents).generator]

    def _inherit(self, knob: str, valid: tuple[Any, ...], parents: list[TriedKnobs]) -> Any:
        genes = [gene for parent in parents if (gene := getattr(parent, knob)) is not None]
        if not genes:
            return self._rng.choice(valid)
        gene = self._rng.choice(genes)
        if self._rng.random() >= _MUTATION_RATE:
            return gene
        if knob == "temperature":
            return min(MAX_TEMPERATURE, abs(gene + self._rng.gauss(0, 0.3)))
        if knob in _LIMITS:
            low, high = _LIMITS[knob]
            return min(high, max(low, round(gene * self._rng.lognormvariate(0, 0.8))))
        return self._rng.choice(valid)

    def _inherit_hints(self, parents: list[TriedKnobs]) -> tuple[str, ...]:
        hints = {hint for hint in HINTS if parents and hint in self._rng.choice(parents).hints}
        if self._rng.random() < 2 * _MUTATION_RATE:
            hints ^= {self._rng.choice(HINTS)}
        return tuple(hint for hint in HINTS if hint in hints)
