"""The seam between the loop and whatever decides what to generate next.

The loop shows a strategy an `Observation`, carries out the `Action` that it chooses, and hands back `Feedback`.
A strategy reads no clock and draws all chance from its seed, so the same observations give the same actions.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, Protocol

MAX_BATCH = 64
MIN_FUZZ_BUDGET, MAX_FUZZ_BUDGET = 20, 2000
MAX_TEMPERATURE = 1.2

Schedule = Literal["learned", "constant", "anneal", "reheat"]


class Keep(StrEnum):
    """Which of the tests that pass go into the pool."""

    GATED = "gated"  # the similarity gate, and minimisation at the end
    PASSING = "passing"  # all of them, not minimised
    NEW_LINES = "new lines"  # those that run a line that no kept test ran, not minimised


@dataclass(frozen=True, kw_only=True)
class Generator:
    """One way to write tests, and the knobs that it reads. Names that two languages share carry learning over."""

    name: str
    uses_model: bool = False  # reads `template`, `temperature` and `hints`
    parents: int = 0  # how many tests of the pool it needs: 1 to mutate, 2 to cross
    values: tuple[str, ...] = ()  # the ways to draw inputs (Hypothesis strategies) that it knows; the default first
    fuzzes: bool = False  # reads `fuzz_budget`


@dataclass(frozen=True, kw_only=True)
class Focus:
    """A function to aim at, and its gaps."""

    id: str
    file: str = ""
    lines: int = 0
    missing_lines: int = 0
    branches: int = 0
    missing_branches: int = 0
    mutants: int = 0  # those that a test could kill
    survivors: int = 0
    parameters: int = 0
    typed: bool = False
    has_examples: bool = False
    generators: frozenset[str] | None = None  # those that can be aimed at it; None is all


@dataclass(frozen=True, kw_only=True)
class Parent:
    """A test of the pool that can be mutated or crossed."""

    id: str
    focus: str
    fitness: float  # what it added when it was kept: α·ΔC + β·ΔM, or any count of new branches and kills


@dataclass(frozen=True, kw_only=True)
class Observation:
    generators: tuple[Generator, ...]
    focuses: tuple[Focus, ...]  # every function, in a stable order
    templates: tuple[str, ...] = ()  # the names of the prompts; empty without a model
    parents: tuple[Parent, ...] = ()
    spent: float = 0.0  # the share of the budget that is gone, 0..1


@dataclass(frozen=True, kw_only=True)
class Action:
    """The knobs of one batch. A generator ignores those that it does not read."""

    generator: str
    focus: str
    seed: int = 0  # for all chance in the batch, the fuzzer's included
    batch_size: int = 16  # at most this many candidate tests; never above MAX_BATCH
    template: str | None = None
    temperature: float | None = None
    hints: tuple[str, ...] = ()  # sentences to add to the prompt: the part of it that can evolve
    parents: tuple[str, ...] = ()  # `Generator.parents` ids; a model may be given one as an example to vary
    values: str | None = None
    fuzz_budget: int = 200  # inputs to try
    draws_blindly: bool = False  # within the batch too, the search learns nothing about gaps and ways to vary an input


@dataclass(frozen=True, kw_only=True)
class Feedback:
    reward: float
    gain: float  # α·ΔC + β·ΔM + γ·F: the reward before its penalties
    share: float = 0.0  # of the budget, that the batch used: the same for each in a run bounded by iterations


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What a strategy is made from."""

    seed: int = 0
    schedule: Schedule = "learned"  # of the temperature; `learned` leaves it to the strategy
    frozen_knobs: bool = False  # only the generator and the focus are chosen; other knobs keep their defaults
    learned: Mapping[str, Any] | None = None  # what `Strategy.learned` gave on an earlier run


class Strategy(Protocol):
    @property
    def keep(self) -> Keep: ...

    @property
    def stops_on_plateau(self) -> bool:
        """False for a baseline, which runs until it has nothing left to do or the budget ends."""

    def choose(self, observation: Observation) -> Action | None:
        """A valid action; None when its pass is over, no gap is left, or every arm is stopped."""

    def learn(self, feedback: Feedback) -> None:
        """The result of the action last chosen."""

    def learned(self) -> dict[str, Any]:
        """As JSON, what is worth taking to another repository. It names no function or test of this one."""
