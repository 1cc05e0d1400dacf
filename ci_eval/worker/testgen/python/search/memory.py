"""What the search has learned in a session. Each batch runs in a fork and hands this back."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from .expressions import Expr

T = TypeVar("T")

_MAX_CHOICES = 40


class Hint(NamedTuple):
    """The code compared `seen` with something: try `wanted` in its place."""

    seen: Any
    how: str  # "value", "inside" (it looked for `wanted` inside `seen`), "pattern" or "kind"
    wanted: Any


class KeptScenario(NamedTuple):
    """A scenario that did something new."""

    scenario: Expr
    subject: str  # the class of what its first call gives
    hints: tuple[Hint, ...]


@dataclass
class Memory:
    corpus: list[KeptScenario] = field(default_factory=list)
    by_line: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    features: set[Any] = field(default_factory=set)
    paths: Counter[int] = field(default_factory=Counter)  # how many are known, by the function's line
    tried: set[int] = field(default_factory=set)
    # Expressions that worked: by parameter name, and by the class that they give.
    arguments: dict[str, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    instances: dict[str, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    results: list[Expr] = field(default_factory=list)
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


def keep_some(choices: list[T], new: T, rng: random.Random, limit: int = _MAX_CHOICES) -> None:
    if len(choices) < limit:
        choices.append(new)
    else:
        choices[rng.randrange(limit)] = new
