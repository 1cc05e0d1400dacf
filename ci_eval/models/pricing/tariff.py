"""What to reserve for a call and what to settle, learning from each reply that shows a reservation was low."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

from ci_eval.models.pricing.prices import Price, Rates
from ci_eval.models.pricing.usage import Usage, served_tier, stated_usd
from ci_eval.results import Spend

# What a charge is measured against when the price said that there would be none.
_NOMINAL = Rates(input=1, output=4)


def usd_of(reply: Any, usage: Usage, price: Price) -> float:
    if (stated := stated_usd(reply)) is not None:
        return stated
    if isinstance(reply, dict) and isinstance(model := reply.get("model"), str):
        price = price.for_model(model)
    return (price.at_tier(tier) if (tier := served_tier(reply)) else price).usd(usage)


class Tariff:
    """For one model at one server."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hidden_input = 0  # such as a system message that the server adds
        self._hidden_output = 0  # reasoning that the limit does not cover
        self._markup = 1.0
        self._nominal_markup = 0.0

    def worst(self, bound: Usage, price: Price) -> Spend:
        usage = replace(bound, input=bound.input + self._hidden_input, output=bound.output + self._hidden_output)
        usd = max(price.most_usd(usage) * self._markup, _NOMINAL.usd(usage) * self._nominal_markup)
        return Spend(usd=usd, tokens=usage.input + usage.output, calls=1)

    def charge(self, reply: Any, usage: Usage, bound: Usage, price: Price) -> Spend:
        usd = usd_of(reply, usage, price)
        with self._lock:
            self._hidden_input = max(self._hidden_input, usage.input - bound.input)
            if usage.output > bound.output + 1:
                # Nothing bounds it, so leave room for more than was seen.
                self._hidden_output = max(self._hidden_output, 2 * usage.reasoning)
            if expected := price.usd(usage):
                self._markup = max(self._markup, usd / expected)
            else:
                self._nominal_markup = max(self._nominal_markup, usd / _NOMINAL.usd(usage))
        return Spend(usd=usd, tokens=usage.input + usage.output, calls=1)
