"""What the search of routes has learned in a session, and so what is worth trying next."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..search.block_coverage import Block
from .client_setups import ClientSetup
from .request_generator import RouteKnowledge
from .requests import Credentials
from .route_table import Route
from .steps import Step

# A route, or the key of a call.
Target = Route | str

_UNDOES = re.compile(r"delete|remove|log_?out|sign_?out|exit|close|leave|revoke", re.IGNORECASE)
# In blocks: what a target is taken to hide before its first try, and until it has once succeeded.
_UNTRIED_PROMISE, _BARRED_PROMISE = 30, 8
# Of its promise: for one that ends the episode, one whose path names a row when none is made, and a pointless one.
_UNDOING_SHARE, _GUESSING_SHARE, _POINTLESS_SHARE = 0.2, 0.1, 1e-9


@dataclass
class Start:
    """A state to go on from."""

    setup: ClientSetup
    steps: tuple[Step, ...] = ()
    credentials: Credentials = field(default_factory=Credentials)
    episodes: int = 0
    finds: int = 0
    attention: Counter[Target] = field(default_factory=Counter)


@dataclass
class RouteMemory:
    """Each batch runs in a fork and hands this back."""

    starts: list[Start] = field(default_factory=list)
    routes: dict[ClientSetup, list[Route]] = field(default_factory=dict)
    knowledge: dict[Route, RouteKnowledge] = field(default_factory=lambda: defaultdict(RouteKnowledge))
    blocks: dict[Target, set[int]] = field(default_factory=lambda: defaultdict(set))
    attention: Counter[Target] = field(default_factory=Counter)
    reported: set[str] = field(default_factory=set)
    credentials: dict[Credentials, None] = field(default_factory=dict)  # that a route has accepted
    pointless: set[Route] = field(default_factory=set)  # its method is not allowed, or it runs nothing of the project

    def promises(self, blocks: Sequence[Block], wanted: Collection[int]) -> dict[Target, float]:
        """How much lies just behind the blocks that each target has run. What many of them run counts for little."""
        behind = Counter[int]()
        for number in wanted:
            behind[blocks[number].parent] += blocks[number].weight
        sharers = Counter(each for run in self.blocks.values() for each in run & behind.keys())
        return {
            target: 0.3 + sum(behind[each] / sharers[each] ** 0.7 for each in run & behind.keys())
            for target, run in self.blocks.items()
        }

    def weight(self, target: Target, promises: Mapping[Target, float], start: Start, *, has_rows: bool) -> float:
        """What was tried in vain from another state is worth a try from this one."""
        promise = promises.get(target, _UNTRIED_PROMISE)
        if isinstance(target, Route):
            promise += _BARRED_PROMISE * (not self.knowledge[target].has_succeeded)
            promise *= _GUESSING_SHARE if "<" in target.path and not has_rows else 1
            promise *= _POINTLESS_SHARE if target in self.pointless else 1
        promise *= _UNDOING_SHARE if undoes(target) else 1
        return promise / (1 + self.attention[target]) / (1 + start.attention[target]) ** 2


def undoes(target: Target) -> bool:
    return bool(_UNDOES.search(target if isinstance(target, str) else f"{target.method} {target.path}"))
