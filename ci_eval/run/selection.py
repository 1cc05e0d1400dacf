"""Which of a suite's cases a run takes, and in what order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ci_eval.cache import digest
from ci_eval.results import Shard

if TYPE_CHECKING:
    from ci_eval.suites.base import Case


@dataclass(frozen=True)
class CaseSelection:
    shard: Shard | None = None
    ids: tuple[str, ...] = ()  # all, if empty

    @property
    def is_whole(self) -> bool:
        return not (self.shard or self.ids)

    @property
    def machines(self) -> int:
        """How many share the cases and the cap."""
        return self.shard.count if self.shard else 1

    def choose(self, cases: Sequence[Case], seed: int) -> list[Case]:
        # By hash, so that adding a case leaves the others in their order.
        ordered = sorted(cases, key=lambda case: (case.settled is not None, digest(seed, case.id)))
        share = _share_of(self.shard, ordered) if self.shard else ordered
        return [case for case in share if not self.ids or case.id in self.ids]


def _share_of(shard: Shard, ordered: Sequence[Case]) -> list[Case]:
    """An equal share, from as few repositories as can be, since each of them has to be set up."""
    own: set[str] = set()
    for is_settled in (False, True):
        cases = sorted((case for case in ordered if bool(case.settled) == is_settled), key=lambda case: case.group)
        own.update(case.id for place, case in enumerate(cases) if place * shard.count // len(cases) == shard.index - 1)
    return [case for case in ordered if case.id in own]
