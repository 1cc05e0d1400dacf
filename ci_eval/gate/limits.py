"""Limits that a team sets on top of the paired test. Each gives the sentence that blocks, or None."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from ci_eval.gate.costs import are_trials, paired_amounts
from ci_eval.gate.signflip import TINY, sign_flip
from ci_eval.results import CaseReport, CostUnit, GateRules


def under_floor(base: float | None, head: float, rules: GateRules) -> str | None:
    # A main that is under the floor already must not block its repair, nor every harmless change.
    if rules.floor is None or head >= rules.floor - TINY or (base is not None and base < rules.floor - TINY):
        return None
    return f"The score of {head:.1%} is under the floor of {rules.floor:.1%}."


def over_growth(cases: Sequence[CaseReport], rules: GateRules, level: float) -> str | None:
    unit: CostUnit = "usd" if any(map(any, paired_amounts(cases, "usd"))) else "tokens"
    growths: tuple[tuple[str, float | None, CostUnit], ...] = (
        ("cost", rules.max_cost_growth, unit),
        ("time" if are_trials(cases) else "latency", rules.max_latency_growth, "seconds"),
    )
    for name, limit, field in growths:
        if limit is None:
            continue
        pairs = paired_amounts(cases, field)
        before, after = fmean(base for base, _ in pairs), fmean(head for _, head in pairs)
        # One slow call or one long trial can move a mean, so those have to be over the limit case by case as well.
        is_noisy = name != "cost" or are_trials(cases)
        room = [base * (1 + limit) - head for base, head in pairs]
        # With few cases the test can never be sure, even if all of them are over.
        is_steady = not is_noisy or (len(room) > 1 and max(room) < 0) or sign_flip(room).rejects(level)
        if after > before * (1 + limit) + TINY and is_steady:
            growth = f"by {after / before - 1:.0%}" if before else "from nothing"
            return f"The {name} of a case grew {growth}, over the limit of {limit:.0%}."
    return None


def unknown_cost(cases: Sequence[CaseReport], rules: GateRules) -> str | None:
    """Why the limit on cost cannot hold. That leaves the suite unmeasured."""
    new = {name for case in cases if case.head for name in case.head.unpriced}
    new -= {name for case in cases if case.base for name in case.base.unpriced}
    if rules.max_cost_growth is None or not new:
        return None
    return (
        f"The price of `{min(new)}` is unknown, so `max_cost_growth` cannot hold; give it under the model's `prices`."
    )
