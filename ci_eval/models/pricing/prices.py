"""What tokens cost: as the config says, or as genai-prices lists it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from pydantic import BeforeValidator, Field

from ci_eval.config.section import Options
from ci_eval.models.pricing.model_names import is_name_of
from ci_eval.models.pricing.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_STANDARD = ("auto", "default", "standard", "standard_only", "on_demand", "global")
# The most that a tier costs against the standard rate, where no list says better. By the key that asks for it.
TIER_FACTORS: dict[str, dict[str, float]] = {
    "service_tier": dict.fromkeys((*_STANDARD, "scale"), 1)
    | {"flex": 0.5, "priority": 2.5, "fast": 2.5, "ultrafast": 6},
    "speed": {"standard": 1, "fast": 6},
    "inference_geo": {"global": 1, "us": 1.1},
}
# Only genai-prices knows the rates that the last two pick.
_TIER_KEYS = (*TIER_FACTORS, "search_type", "route")
Tier = tuple[tuple[str, str], ...]
TYPICAL = Usage(1000, 1000)  # for comparing two prices


class Price(Protocol):
    @property
    def description(self) -> str: ...

    def usd(self, usage: Usage) -> float: ...

    def most_usd(self, usage: Usage) -> float:
        """However the tokens come to be billed."""

    def at_tier(self, served: str) -> Price:
        """For a reply that says which `service_tier` served it."""

    def for_model(self, served: str) -> Price:
        """For a reply that says which model served it. An alias or a deployment may stand for one that costs more."""


class Rates(Options):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, strict=True)
    """For what is sent."""
    output: float = Field(ge=0, strict=True)
    """For the reply, reasoning included."""
    cache_read: float | None = Field(None, ge=0, strict=True)
    """For input read from the provider's prompt cache. The default is `input`."""
    cache_write: float | None = Field(None, ge=0, strict=True)
    """For input written to that cache. The default is 1.25 times `input`; for an hour it is at least twice `input`."""

    @property
    def description(self) -> str:
        rates = f"${self.input:g} in and ${self.output:g} out for a million tokens"
        return f"{rates if self.input or self.output else 'free'}, as the config says"

    def usd(self, usage: Usage) -> float:
        write = 1.25 * self.input if self.cache_write is None else self.cache_write
        parts = (
            (usage.input - usage.cache_read - usage.cache_write, self.input),
            (usage.cache_read, self.input if self.cache_read is None else self.cache_read),
            (usage.cache_write - usage.cache_write_1h, write),
            (usage.cache_write_1h, max(write, 2 * self.input)),
            (usage.output, self.output),
        )
        return float(sum(count * Decimal(str(rate)) for count, rate in parts) / 10**6)

    def most_usd(self, usage: Usage) -> float:
        """Some models bill for caching a prompt unasked."""
        return max(self.usd(usage), self.usd(replace(usage, cache_write=usage.input)))


@dataclass(frozen=True)
class GivenPrice:
    rates: Rates
    quoted: Tier = ()  # the tier that the rates are for
    tier: Tier = ()
    is_served: bool = False  # a reply has named the tier

    @property
    def description(self) -> str:
        return self.rates.description + (f", times {self._factor:g} for its tier" if self._factor != 1 else "")

    def usd(self, usage: Usage) -> float:
        return self.rates.usd(usage) * self._factor

    def most_usd(self, usage: Usage) -> float:
        return self.rates.most_usd(usage) * self._factor

    def at_tier(self, served: str) -> GivenPrice:
        return replace(self, tier=_served_at(self.tier, served), is_served=True)

    def for_model(self, served: str) -> GivenPrice:
        return self

    @property
    def _factor(self) -> float:
        """A server may ignore the request for a cheaper tier."""
        factor = _factor_of(self.tier) / _factor_of(self.quoted)
        return factor if self.is_served else max(1, factor)


FREE = Rates(input=0, output=0)


def _read_price(value: Any) -> Any:
    if value == "free":
        return FREE
    if not isinstance(value, dict | Rates | None):
        raise ValueError("give `free`, or US dollars for a million tokens such as {input: 0.40, output: 1.60}")
    return value


PriceOption = Annotated[
    Rates | None, BeforeValidator(_read_price, json_schema_input_type=Rates | Literal["free"] | None)
]
ModelPrice = Annotated[Rates, BeforeValidator(_read_price, json_schema_input_type=Rates | Literal["free"])]


@dataclass(frozen=True)
class ListedPrice:
    url: str
    provider: Provider
    model: ModelInfo
    tier: Tier

    @property
    def description(self) -> str:
        from genai_prices import __version__

        sent, made = (self.usd(usage) * 1000 for usage in (Usage(1000, 0), Usage(0, 1000)))
        source = f"genai-prices {__version__} lists {self.provider.id}/{self.model.id}"
        return f"${sent:.4g} in and ${made:.4g} out for a million tokens, as {source}"

    def usd(self, usage: Usage) -> float:
        # genai-prices has no rate for OpenAI's long-lived cache, and takes an unlisted tier for the standard one.
        usd = self._listed_usd(usage)
        if usage.cache_write_1h:
            as_input = replace(usage, cache_write=usage.cache_write - usage.cache_write_1h, cache_write_1h=0)
            once_more = self._listed_usd(Usage(usage.input, 0)) * usage.cache_write_1h / usage.input
            usd = max(usd, self._listed_usd(as_input) + once_more)
        return usd * self._unlisted_factor

    @cached_property
    def _unlisted_factor(self) -> float:
        def rate(*tier: tuple[str, str]) -> float:
            return replace(self, tier=tier)._listed_usd(TYPICAL)

        return max(1, _factor_of(tuple(pair for pair in self.tier if rate(pair) == rate())))

    def _listed_usd(self, usage: Usage) -> float:
        from genai_prices import Usage as Counts

        counts = Counts(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        usd = self.model.calc_price(counts, self.provider, price_context=dict(self.tier)).total_price
        return float(usd)

    def most_usd(self, usage: Usage) -> float:
        # Some models bill for caching a prompt unasked, and a rate can change with the hour while a call is in flight.
        from genai_prices import Usage as Counts

        prices = self.model.prices
        others = [each.prices for each in prices] if isinstance(prices, list) and _by_hour(prices) else []
        counts = Counts(input_tokens=usage.input, output_tokens=usage.output)
        return max(
            self.usd(Usage(usage.input, usage.output)),
            self.usd(replace(usage, cache_write=usage.input)),
            *(float(each.calc_price(counts)["total_price"]) * self._unlisted_factor for each in others),
        )

    def at_tier(self, served: str) -> ListedPrice:
        return replace(self, tier=_served_at(self.tier, served))

    def for_model(self, served: str) -> ListedPrice:
        return max(self, listed_price(self.url, served, self.tier) or self, key=lambda price: price.usd(TYPICAL))


def is_free(price: Price) -> bool:
    return not price.usd(TYPICAL)


def ceiling_of(body: Mapping[str, Any]) -> Rates:
    """The most that a request lets OpenRouter's upstreams charge; free if it does not say."""
    try:
        most = body["provider"]["max_price"]
        return Rates(input=float(most.get("prompt", 0)), output=float(most.get("completion", 0)))
    except (LookupError, TypeError, ValueError, AttributeError):
        return FREE


def _by_hour(prices: list[Any]) -> bool:
    return any(hasattr(each.constraint, "start_time") for each in prices)


def tier_of(body: Mapping[str, Any]) -> Tier:
    return tuple((key, str(body[key])) for key in _TIER_KEYS if body.get(key) not in (None, *_STANDARD))


def _served_at(asked: Tier, served: str) -> Tier:
    return tier_of(dict(asked) | {"service_tier": served})


def _factor_of(tier: Tier) -> float:
    """A tier that is not known counts as the one that costs most."""
    known = ((TIER_FACTORS[key], value) for key, value in tier if key in TIER_FACTORS)
    return math.prod(factors.get(value, max(factors.values())) for factors, value in known)


@cache
def listed_price(url: str, model: str, tier: Tier = ()) -> ListedPrice | None:
    """Only at the provider whose URL this is: the same name costs something else at a gateway, or nothing at home."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider, info = get_snapshot().find_provider_model(model, None, None, url)
    except LookupError:
        return None
    host = re.match(provider.api_pattern, url)
    is_other_host = host and re.fullmatch(r"[^/]*//[^/]*\w", host[0]) and re.match(r"[\w.-]", url[host.end() :])
    if is_other_host or not is_name_of(info, model):
        return None
    price = ListedPrice(url, provider, info, tier)
    # Some entries have no rate for tokens, which does not make them free.
    return price if price.usd(Usage(1000, 0)) > 0 else None
