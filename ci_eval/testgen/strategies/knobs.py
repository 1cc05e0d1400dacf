"""The settings of a batch, apart from any one repository, and how they become a valid action."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

from ci_eval.testgen.strategies.base import (
    MAX_BATCH,
    MAX_FUZZ_BUDGET,
    MAX_TEMPERATURE,
    MIN_FUZZ_BUDGET,
    Action,
    Generator,
    Observation,
    Parent,
    Schedule,
)
from ci_eval.testgen.strategies.gaps import OpenFunction

TEMPERATURES = (0.2, 0.6, 1.0)
FUZZ_BUDGETS = (50, 200, 800)
BATCH_SIZES = (6, 16, 48)
PARENT_RULES = ("tournament", "newest", "any")


@dataclass(frozen=True, kw_only=True)
class Knobs:
    template: str | None = None
    temperature: float | None = None
    hints: tuple[str, ...] = ()
    parent_rule: str = PARENT_RULES[0]
    values: str | None = None
    fuzz_budget: int = Action.fuzz_budget
    batch_size: int = Action.batch_size
    draws_blindly: bool = False


def levels(generator: Generator, observation: Observation) -> dict[str, tuple[Any, ...]]:
    """For each knob that the generator reads, the settings to choose among."""
    choices: dict[str, tuple[Any, ...]] = {"batch_size": BATCH_SIZES}
    if generator.uses_model:
        choices |= {"template": observation.templates, "temperature": TEMPERATURES}
    if generator.parents:
        choices["parent_rule"] = PARENT_RULES
    if generator.values:
        choices["values"] = generator.values
    if generator.fuzzes:
        choices["fuzz_budget"] = FUZZ_BUDGETS
    return choices


def scheduled(schedule: Schedule, chosen: float | None, spent: float, barren: int) -> float | None:
    """The temperature to use; None is the model's own."""
    coldest, hottest = TEMPERATURES[0], TEMPERATURES[-1]
    if schedule == "anneal":
        return hottest - (hottest - coldest) * min(1.0, spent)
    if schedule == "reheat":
        return coldest + 0.2 * barren
    return chosen if schedule == "learned" else None


def make_action(
    generator: Generator, gap: OpenFunction, knobs: Knobs, observation: Observation, rng: random.Random
) -> Action:
    """Within every limit, whatever the knobs say: they may have been learned elsewhere."""
    prompting: dict[str, Any] = {}
    if generator.uses_model:
        heat = None if knobs.temperature is None else round(min(MAX_TEMPERATURE, max(0.0, knobs.temperature)), 2)
        prompting = {
            "template": _among(knobs.template, observation.templates),
            "temperature": heat,
            "hints": knobs.hints,
        }
    return Action(
        generator=generator.name,
        focus=gap.focus.id,
        seed=rng.getrandbits(31),
        batch_size=min(MAX_BATCH, max(1, knobs.batch_size)),
        parents=_pick_parents(list(gap.parents), generator.parents, knobs.parent_rule, rng),
        values=_among(knobs.values, generator.values),
        fuzz_budget=min(MAX_FUZZ_BUDGET, max(MIN_FUZZ_BUDGET, knobs.fuzz_budget)),
        draws_blindly=knobs.draws_blindly,
        **prompting,
    )


def _among(name: str | None, known: tuple[str, ...]) -> str | None:
    return name if name in known else next(iter(known), None)


def _pick_parents(parents: list[Parent], count: int, rule: str, rng: random.Random) -> tuple[str, ...]:
    picked = []
    for _ in range(count):
        if rule == "newest":
            parent = parents[-1]
        else:
            parent = max(rng.choices(parents, k=1 if rule == "any" else 3), key=lambda each: each.fitness)
        parents.remove(parent)
        picked.append(parent.id)
    return tuple(picked)
