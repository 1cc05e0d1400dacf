"""Limits that a team sets on top of the paired test. Each gives the sentence that blocks, or None."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from ci_eval.gate.signflip import TINY, sign_flip
from ci_eval.results import CaseReport, GateRules


def under_floor(base: float | None, head: float, rules: GateRules) -> str | None:
    # A main that is under the floor already must not block its repair, nor every harmless change.
    if rules.floor is None or head >= rules.floor - TINY or (base is not None and base < rules.floor - TINY):
        return None
    return f"The score of {head:.1%} is under the floor of {rules.floor:.1%}."


def over_growth(cases: Sequence[CaseReport], rules: GateRules, level: float) -> str | None:
    costs = [(case.base.cost, case.head.cost) for case in cases if case.base and case.head and case.pair]
    unit = "usd" if any(base.usd or head.usd for base, head in costs) else "tokens"
    for name, limit, field in (("cost", rules.max_cost_growth, unit), ("latency", rules.max_latency_growth, "seconds")):
        if limit is None:
            continue
        pairs = [(getattr(base, field), getattr(head, field)) for base, head in costs]
        before, after = fmean(base for base, _ in pairs), fmean(head for _, head in pairs)
        # One slow call can move a mean, so latency has to be over the limit case by case as well.
        is_steady = name == "cost" or sign_flip(base * (1 + limit) - head for base, head in pairs).rejects(level)
        if after > before * (1 + limit) + TINY and is_steady:
            growth = f"by {after / before - 1:.0%}" if before else "from nothing"
            return f"The {name} of a case grew {growth}, over the limit of {limit:.0%}."
    return None
