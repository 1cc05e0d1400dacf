"""What the search has learned in a session. Each batch runs in a fork and hands this back."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from .expressions import Expr
from .kinds import ValueKind

T = TypeVar("T")

_MAX_CHOICES = 40

# The arguments of one call that the package made itself: each as it was, or else by its class.
SeenCall = dict[str, Expr | ValueKind]


class KeptScenario(NamedTuple):
    """A scenario that did something new."""

    scenario: Expr
    subject: str  # the class of what its first call gives


@dataclass
class SearchMemory:
    corpus: list[KeptScenario] = field(default_factory=list)
    by_block: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))  # members of the corpus
    features: set[Any] = field(default_factory=set)
    tried: set[int] = field(default_factory=set)
    # Expressions that worked: by parameter name, and by the class that they give.
    arguments: dict[str, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    instances: dict[str, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    results: list[Expr] = field(default_factory=list)
    mappings: list[Expr] = field(default_factory=list)  # results too, which another function may read back
    attempts: Counter[Any] = field(default_factory=Counter)  # by goal
    claims: Counter[Any] = field(default_factory=Counter)  # how often a test was offered for a goal
    solved: Counter[int] = field(default_factory=Counter)  # how often a comparison's boundary was looked for
    emptied: set[tuple[str, str]] = field(default_factory=set)  # entries, with their parameters
    queued: list[Expr] = field(default_factory=list)  # boundary inputs still to be tried
    reported: set[str] = field(default_factory=set)  # suspected bugs and properties
    examples_read: int = 0
    waits: Counter[str] = field(default_factory=Counter)  # how often a call of each entry blocked
    # Mutants and entries that took the interpreter down.
    banned: set[str] = field(default_factory=set)
    calls: dict[str, list[SeenCall]] = field(default_factory=lambda: defaultdict(list))  # by function
    texts: list[str] = field(default_factory=list)  # that did something new
    doors: list[int] = field(default_factory=list)  # members of the corpus that give a text to the public API
    shapes: set[int] = field(default_factory=set)  # of the objects that are known
    tried_on: set[int] = field(default_factory=set)  # functions' behaviours that their mutants were tried on
    # For each way to propose an input, the work that it took lately and what it found.
    costs: Counter[str] = field(default_factory=Counter)
    finds: Counter[str] = field(default_factory=Counter)
    bystanders: list[str] = field(default_factory=list)  # a few tests, which no other may break


def keep_some(choices: list[T], new: T, rng: random.Random, limit: int = _MAX_CHOICES) -> None:
    if len(choices) < limit:
        choices.append(new)
    else:
        choices[rng.randrange(limit)] = new
