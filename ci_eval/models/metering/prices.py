"""What tokens cost: as the config says, or as genai-prices lists it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from pydantic import BeforeValidator, Field

from ci_eval.config.section import Options

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Keys of a request that pick another rate for the same model.
_TIER_KEYS = ("service_tier", "speed", "search_type", "route")
Tier = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Usage:
    """The cached counts are parts of `input`."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


class Price(Protocol):
    @property
    def description(self) -> str: ...

    def usd(self, usage: Usage) -> float: ...

    def most_usd(self, usage: Usage) -> float:
        """However the tokens come to be billed."""


class Rates(Options):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, strict=True)
    output: float = Field(ge=0, strict=True)

    @property
    def description(self) -> str:
        rates = f"${self.input:g} in and ${self.output:g} out for a million tokens"
        return f"{rates if self.input or self.output else 'free'}, as the config says"

    def usd(self, usage: Usage) -> float:
        # Writing a prompt to Anthropic's cache costs up to twice as much as sending it.
        sent = (usage.input + usage.cache_write) * Decimal(str(self.input))
        return float((sent + usage.output * Decimal(str(self.output))) / 10**6)

    def most_usd(self, usage: Usage) -> float:
        return self.usd(usage)


FREE = Rates(input=0, output=0)


def _read_price(value: Any) -> Any:
    if value == "free":
        return FREE
    if not isinstance(value, dict | Rates | None):
        raise ValueError("give `free`, or US dollars for a million tokens such as {input: 0.40, output: 1.60}")
    return value


GivenPrice = Annotated[
    Rates | None, BeforeValidator(_read_price, json_schema_input_type=Rates | Literal["free"] | None)
]


@dataclass(frozen=True)
class ListedPrice:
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
        from genai_prices import Usage as Counts

        counts = Counts(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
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
            self.usd(Usage(usage.input, usage.output, cache_write=usage.input)),
            *(float(each.calc_price(counts)["total_price"]) for each in others),
        )


def _by_hour(prices: list[Any]) -> bool:
    return any(hasattr(each.constraint, "start_time") for each in prices)


def tier_of(body: Mapping[str, Any]) -> Tier:
    return tuple((key, str(body[key])) for key in _TIER_KEYS if body.get(key) not in (None, "auto", "default"))


@cache
def listed_price(url: str, model: str, tier: Tier = ()) -> ListedPrice | None:
    """Only at the provider whose URL this is: the same name costs something else at a gateway, or nothing at home."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider, info = get_snapshot().find_provider_model(model, None, None, url)
    except LookupError:
        return None
    price = ListedPrice(provider, info, tier)
    # Some entries have no rate for tokens, which does not make them free.
    return price if price.usd(Usage(1000, 0)) > 0 else None
