"""Which price holds for a request: one that a config gives, or the listed one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

from ci_eval.models.pricing.prices import FREE, TYPICAL, GivenPrice, Price, Rates, Tier, listed_price


@dataclass(frozen=True)
class Quote:
    """A price that a config gives."""

    model: str | None  # None for any
    tier: Tier
    rates: Rates


@dataclass(frozen=True)
class PriceList:
    url: str
    first: tuple[Quote, ...]  # they go before the listed price
    last: tuple[Quote, ...]  # for a model that has none listed

    @classmethod
    def of(cls, url: str, quotes: Sequence[Quote]) -> PriceList:
        unique = list({(each.model, each.tier): each for each in reversed(quotes)}.values())[::-1]
        return cls(url, tuple(each for each in unique if each.model), tuple(each for each in unique if not each.model))

    @property
    def identity(self) -> str:
        return repr((self.first, self.last, version("genai-prices")))

    def price(self, model: str, tier: Tier) -> Price | None:
        quote = _best(self.first, model, tier)
        if quote and quote.tier == tier:
            return GivenPrice(quote.rates, tier, tier)
        listed = listed_price(self.url, model, tier)
        quote = quote or (None if listed else _best(self.last, model, tier))
        known: list[Price | None] = [listed, GivenPrice(quote.rates, quote.tier, tier) if quote else None]
        # Another tier must not be a way out of the price that the config gives.
        return max(filter(None, known), key=lambda price: price.usd(TYPICAL), default=None)

    def has_own_price(self, model: str) -> bool:
        """False if it has none, or only one that any model would get, which cannot tell two models apart."""
        is_named = any(each.model == model for each in (*self.first, *self.last))
        for_any = [each.rates for each in self.last if not each.model]
        return is_named or bool(listed_price(self.url, model)) or set(for_any) == {FREE}

    def filled_by(self, own: Sequence[Quote]) -> tuple[PriceList, list[Quote]]:
        """With those of a change's `own` quotes that fill a gap, and which those are."""
        kept = [each for each in own if not (self.price(each.model, each.tier) if each.model else self.last)]
        return replace(self, last=(*self.last, *kept)), kept


def quotes_of(model: str | None, tier: Tier, price: Rates | None, prices: Mapping[str, Rates]) -> list[Quote]:
    """An entry's. `price` is for its model, or for any if it names none."""
    return [*([Quote(model, tier, price)] if price else []), *(Quote(name, tier, prices[name]) for name in prices)]


def _best(quotes: Iterable[Quote], model: str, tier: Tier) -> Quote | None:
    fitting = (each for each in quotes if each.model in (model, None))
    return min(fitting, key=lambda each: (each.model is None, each.tier != tier), default=None)
