"""The blocks and mutants that the pool has yet to reach or kill, and which to aim at next."""

from __future__ import annotations

import heapq
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .search_memory import SearchMemory
from .static_analysis import StaticAnalysis

# A block is given up when three tests for it left its gap, or twelve could not be made.
_OFFER, _MAX_CLAIMS = 4, 12
_RIVALS = 4
_FEW = 400
_FOCUS_CHANCE, _FOCUS_DISCOUNT = 0.3, 3
_MAX_UNTRIED, _MAX_RETRIED = 120, 10


class Goals:
    def __init__(
        self, analysis: StaticAnalysis, memory: SearchMemory, request: Mapping[str, Any], rng: random.Random
    ) -> None:
        self._blocks, self._block_of = analysis.blocks.all, analysis.block_of
        self._memory = memory
        self._rng = rng
        lines, branches = set(request["lines"]), defaultdict(list)
        for start, end in request["branches"]:
            branches[start].append(end)
        self.blocks = {
            number
            for number, block in enumerate(self._blocks)
            if block.function and memory.claims[number] < _MAX_CLAIMS and block.has_gap(lines, branches)
        }
        self._mutants: dict[int, list[str]] = defaultdict(list)
        for name in request["mutants"]:
            if name in self._block_of and name not in memory.banned and memory.claims[name] < _MAX_CLAIMS:
                self._mutants[self._block_of[name]].append(name)
        self._focus = request["focus"]
        self._draws_blindly = request["draws_blindly"]
        self._draws = 0

    def __len__(self) -> int:
        return len(self.blocks) + sum(map(len, self._mutants.values()))

    @property
    def are_few(self) -> bool:
        """Then there is time to work harder on each."""
        return len(self) <= _FEW

    def choose_block(self) -> int | None:
        """One whose condition some input gets as far as, or a function that none has entered."""
        self._refresh()
        blocks, attempts = self._blocks, self._memory.attempts
        chosen: int | None = self._choose(self._frontier, lambda each: attempts[each] / blocks[each].weight ** 0.5)
        if chosen is not None:
            attempts[chosen] += 1
        return chosen

    def choose_mutant(self) -> str | None:
        self._refresh()
        attempts = self._memory.attempts
        chosen: str | None = self._choose(self._reached, attempts.__getitem__)
        if chosen is not None:
            attempts[chosen] += 0.25  # type: ignore[assignment]  # the input may miss it
        return chosen if chosen and chosen in self._mutants[self._block_of[chosen]] else None

    def mutants_to_try(self, hits: Mapping[int, int], aim: str | None) -> list[str]:
        """Those that no input has reached before, and the few that have had least attention."""
        memory, behaviours = self._memory, defaultdict(list)
        for block, count in hits.items():
            behaviours[self._blocks[block].function].append((block, min(count, 3)))
        untried, ranked = [], []
        for steps in behaviours.values():
            names = [name for block, _ in steps for name in self._mutants.get(block, ())]
            mark = hash(tuple(steps))
            # Where the function goes the way that it went before, its mutants will most likely survive again.
            factor = 1.0 if mark in memory.tried_on else 0.2
            memory.tried_on.add(mark)
            untried += [name for name in names if memory.attempts[name] < 1]
            ranked += [(factor * memory.attempts[name], name) for name in names if memory.attempts[name] >= 1]
        # A first try kills far more often than a later one, so those wait until the aim is one of them.
        limit = 1.5 * memory.attempts[aim] if aim and memory.attempts[aim] >= 1 else 0.4
        retried = [name for rank, name in heapq.nsmallest(_MAX_RETRIED, ranked) if rank <= limit]
        aimed = [aim] if aim and self._block_of[aim] in hits and aim in self._mutants[self._block_of[aim]] else []
        chosen = list(dict.fromkeys([*aimed, *untried[:_MAX_UNTRIED], *retried]))
        memory.attempts.update(chosen)
        return chosen

    def claim(self, blocks: Collection[int], mutants: Iterable[str], *, met: bool) -> None:
        claims = self._memory.claims
        for block in blocks:
            claims[block] += _OFFER if met else 1
            if met or claims[block] >= _MAX_CLAIMS:
                self.blocks.discard(block)
        for name in mutants:
            claims[name] += _OFFER
            self._mutants[self._block_of[name]].remove(name)

    def _refresh(self) -> None:
        if self._draws % min(100, len(self._mutants) + len(self.blocks) + 1) == 0:
            reached, blocks = self._memory.by_block, self._blocks
            unreached = (block for block, names in self._mutants.items() if names and block not in reached)
            frontier = sorted({self._first_step_to(each) for each in (*self.blocks, *unreached)})
            mutants = [name for block, names in self._mutants.items() if block in reached for name in names]
            self._frontier = frontier, [each for each in frontier if blocks[each].function == self._focus]
            self._reached = mutants, [each for each in mutants if blocks[self._block_of[each]].function == self._focus]
        self._draws += 1

    def _first_step_to(self, block: int) -> int:
        """The project's own tests may cover the way to a gap, and still the search has to find it for itself."""
        while (parent := self._blocks[block].parent) >= 0 and parent not in self._memory.by_block:
            block = parent
        return block

    def _choose(self, goals: tuple[list[Any], list[Any]], attention: Any) -> Any:
        """Of a few, the one that has had least attention. The focus is favoured until it has had several times more."""
        every, focused = goals
        if not every:
            return None
        if self._draws_blindly:
            return self._rng.choice(every)
        rivals = [(attention(each), each) for each in self._rng.choices(every, k=_RIVALS)]
        if focused and self._rng.random() < _FOCUS_CHANCE:
            rivals.insert(0, (attention(favoured := self._rng.choice(focused)) / _FOCUS_DISCOUNT, favoured))
        return min(rivals, key=lambda pair: pair[0])[1]
