"""Cases that passed on one side and failed on the other, and whether fresh samples bear that out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from ci_eval.results import CaseReport


@dataclass(frozen=True)
class Flips:
    """Those that no fresh sample has contradicted so far."""

    breaks: Sequence[CaseReport]
    fixes: Sequence[CaseReport]
    rounds: int  # the redraws that confirm one

    def is_confirmed(self, case: CaseReport) -> bool:
        return len(case.redraws) >= self.rounds


def find_flips(cases: Sequence[CaseReport], level: float | None, *, is_strict: bool) -> Flips:
    """`level` bounds the chance that any break which is only noise gets confirmed. None takes flips as they stand."""
    flipped = [
        case
        for case in cases
        # With several samples a case can go from nine passes in ten to none, and be `failed` on both sides.
        if is_strict or case.must_pass or (case.base and case.head and case.base.outcome != case.head.outcome)
    ]
    breaks = [case for case in flipped if case.broke]
    fixes = [case for case in flipped if case.fixed]
    rounds = 0 if level is None else next(k for k in count(1) if len(breaks) * _luck(k) <= level)
    return Flips([case for case in breaks if _holds(case)], [case for case in fixes if _holds(case)], rounds)


def _luck(rounds: int) -> float:
    """At most this often, a flip by chance is followed by so many rounds that keep the sides apart."""
    return 2 / math.comb(2 * rounds + 2, rounds + 1)


def _holds(case: CaseReport) -> bool:
    assert case.pair
    base, head = zip(case.pair, *((redraw.base, redraw.head) for redraw in case.redraws), strict=True)
    return bool(max(head) < min(base) if case.broke else max(base) < min(head))
