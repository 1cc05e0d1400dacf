"""The rules on single cases that a team turns on: `must_pass`, `rule: strict` and `rule: breaks`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from ci_eval.gate.signflip import TINY
from ci_eval.results import CaseReport, GateRules


@dataclass(frozen=True)
class BreakRules:
    rules: GateRules
    level: float  # bounds the chance that fresh samples confirm any break which is only noise
    counts_breaks: bool  # whether breaks block when they outnumber fixes

    def cause(self, paired: Sequence[CaseReport]) -> str | None:
        """Why the confirmed breaks block, if they do."""
        breaks, fixes, rounds = self._standing(paired)
        return self._why(len(paired), [case for case in breaks if len(case.redraws) >= rounds], len(fixes))

    def would_block(self, paired: Sequence[CaseReport]) -> bool:
        """If fresh samples confirmed every break that none has contradicted so far."""
        breaks, fixes, _ = self._standing(paired)
        return self._why(len(paired), breaks, len(fixes)) is not None

    def unconfirmed(self, paired: Sequence[CaseReport]) -> list[CaseReport]:
        """The cases whose next sample could decide whether the suite blocks."""
        breaks, fixes, rounds = self._standing(paired)
        if not self._why(len(paired), breaks, sum(len(case.redraws) >= rounds for case in fixes)):
            return []
        deciding = [*breaks, *fixes] if self.counts_breaks else filter(self._is_guarded, breaks)
        return [case for case in deciding if len(case.redraws) < rounds]

    def _standing(self, paired: Sequence[CaseReport]) -> tuple[list[CaseReport], list[CaseReport], int]:
        """The breaks and fixes that no fresh sample has contradicted, and the rounds that confirm one."""
        moved = [
            case
            for case in paired
            # With several samples a case can go from nine passes in ten to none, and be `failed` on both sides.
            if self._is_guarded(case) or (case.base and case.head and case.base.outcome != case.head.outcome)
        ]
        breaks, fixes = [case for case in moved if case.broke], [case for case in moved if case.fixed]
        rounds = next(k for k in count(1) if len(breaks) * _luck(k) <= self.level) if self.rules.resample else 0
        return list(filter(_holds, breaks)), list(filter(_holds, fixes)), rounds

    def _is_guarded(self, case: CaseReport) -> bool:
        return case.must_pass or self.rules.rule == "strict"

    def _why(self, cases: int, breaks: Sequence[CaseReport], fixes: int) -> str | None:
        confirmed = ", and fresh samples confirm it" if self.rules.resample else ""
        if protected := [case.id for case in breaks if case.must_pass]:
            return f"The case {protected[0]} must pass, but it broke{confirmed}."
        is_outnumbered = self.counts_breaks and (len(breaks) - fixes) / cases > self.rules.margin + TINY
        if is_outnumbered or (breaks and self.rules.rule == "strict"):
            return f"{len(breaks)} of {cases} cases broke{confirmed}."
        return None


def _luck(rounds: int) -> float:
    """At most this often, a break by chance is followed by so many rounds that keep the sides apart."""
    return 2 / math.comb(2 * rounds + 2, rounds + 1)


def _holds(case: CaseReport) -> bool:
    assert case.pair
    base, head = zip(case.pair, *((redraw.base, redraw.head) for redraw in case.redraws), strict=True)
    return bool(max(head) < min(base) if case.broke else max(base) < min(head))
