"""What the search of a package has learned, beyond what that of a module keeps."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..expressions import Expr
from ..kinds import ValueKind
from ..memory import Memory

# The arguments of one call that the package made itself: each as it was, or else by its class.
SeenCall = dict[str, Expr | ValueKind]


@dataclass
class PackageMemory(Memory):
    """Its `by_line` is by block."""

    calls: dict[str, list[SeenCall]] = field(default_factory=lambda: defaultdict(list))  # by function
    texts: list[str] = field(default_factory=list)  # that did something new
    doors: list[int] = field(default_factory=list)  # members of the corpus that give a text to the public API
    shapes: set[int] = field(default_factory=set)  # of the objects that are known
    tried_on: set[int] = field(default_factory=set)  # functions' behaviours that their mutants were tried on
    # For each way to propose an input, the work that it took lately and what it found.
    costs: Counter[str] = field(default_factory=Counter)
    finds: Counter[str] = field(default_factory=Counter)
    bystanders: list[str] = field(default_factory=list)  # a few tests, which no other may break
