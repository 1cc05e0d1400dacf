"""What the pool has yet to reach or kill, and which of it to aim at next."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..mutants import LoadedMutant
from ..tracing import Arc
from .knowledge import Knowledge
from .memory import Memory

# A goal is given up when the pool has refused three tests for it, or twelve could not be made steady.
_OFFER, _MAX_CLAIMS = 4, 12
# Many survivors are equivalent to the original. After this many inputs, one is tried less and less often.
_FREE_ATTEMPTS = 40


class Goal(NamedTuple):
    key: Any  # a line, a branch or a mutant's id
    function: str
    lines: Sequence[int]  # an input that ran one of these is a good start, the first being the best


class Goals:
    def __init__(self, knowledge: Knowledge, memory: Memory, request: Mapping[str, Any], rng: random.Random) -> None:
        self._subject = subject = knowledge.api.subject
        self._memory = memory
        self._rng = rng
        self._aim: Any = None
        self._mutants = {name: knowledge.mutants[name] for name in request["mutants"] if name not in memory.banned}
        places: list[tuple[Any, int]] = [(line, line) for line in request["lines"]]
        places += [(tuple(branch), branch[0]) for branch in request["branches"]]
        places += [(name, min(mutant.lines)) for name, mutant in self._mutants.items()]
        self._open: dict[Any, Goal] = {}
        for key, line in places:
            if (function := subject.function_at(line)) and memory.claims[key] < _MAX_CLAIMS and knowledge.api.own:
                node = subject.definitions[function]
                before = range(line, node.lineno - 1, -1)
                self._open[key] = Goal(key, function, [*before, *range(line + 1, (node.end_lineno or 0) + 1)])
        self._index()

    def __len__(self) -> int:
        return len(self._open)

    def choose(self, focus: str | None) -> Goal | None:
        goals = self._by_function.get(focus or "") or self._all
        if not goals:
            return None
        # Of two, the one that has had less attention.
        goal = min(self._rng.choices(goals, k=2), key=lambda each: self._memory.attempts[each.key])
        self._aim = goal.key
        self._memory.attempts[goal.key] += 1
        return goal

    def within(self, arcs: set[Arc], is_new: bool) -> tuple[set[Any], list[LoadedMutant]]:
        """The open lines and branches that these steps take, and the mutants that are worth a try."""
        lines, branches = self._subject.measure(arcs)
        attempts, roll = self._memory.attempts, self._rng.random()
        reached = dict.fromkeys(name for line in sorted({b for _, b in arcs}) for name in self._by_line.get(line, ()))
        chosen = [name for name in reached if is_new or name == self._aim or roll * attempts[name] < _FREE_ATTEMPTS]
        attempts.update(chosen)
        return {each for each in (*lines, *branches) if each in self._open}, [self._mutants[name] for name in chosen]

    def claim(self, places: Iterable[Any], mutants: Iterable[LoadedMutant], met: bool) -> None:
        for key in (*places, *(mutant.id for mutant in mutants)):
            self._memory.claims[key] += _OFFER if met else 1
            if met or self._memory.claims[key] >= _MAX_CLAIMS:
                del self._open[key]
        self._index()

    def _index(self) -> None:
        self._all = list(self._open.values())
        self._by_function: dict[str, list[Goal]] = {}
        self._by_line: dict[int, list[str]] = {}
        for goal in self._all:
            self._by_function.setdefault(goal.function, []).append(goal)
            for line in self._mutants[goal.key].lines if goal.key in self._mutants else ():
                self._by_line.setdefault(line, []).append(goal.key)
