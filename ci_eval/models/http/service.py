"""The part of a model's entry that says which server answers, with which key and at what price."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Annotated, Literal, Self, cast
from urllib.parse import urlsplit, urlunsplit

from pydantic import AfterValidator, Field

from ci_eval.config.schema import Endpoint
from ci_eval.config.section import Options
from ci_eval.errors import MissingKeyError
from ci_eval.models.base import ModelSpec, PlainSpec
from ci_eval.models.http.wires import Body, Wire, worst_usage
from ci_eval.models.pricing.prices import FREE, GivenPrice, Price, PriceOption, Rates, Tier, listed_price, tier_of
from ci_eval.results import Spend

_LOOKS_LIKE_A_KEY = re.compile(r"^(?:hf|gsk)_[A-Za-z0-9]{30}|(?=[A-Za-z]*\d)[A-Za-z0-9]{24}")


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s\\#]", url):
        raise ValueError("this is not a URL; give one such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc:
        raise ValueError("a URL must not hold a password; put the key in a variable, and name that in `api_key_env`")
    return url


def _check_variable(name: str) -> str:
    # The value is not shown, as it may be the key itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or _LOOKS_LIKE_A_KEY.search(name):
        raise ValueError("give the name of the variable that holds the key, such as OPENAI_API_KEY, and never the key")
    return name


LimitField = Literal["max_tokens", "max_completion_tokens"]
Url = Annotated[str, AfterValidator(check_url)]
Variable = Annotated[str, AfterValidator(_check_variable)]


class ServiceOptions(Options):
    api_key_env: Variable | None = None
    """The name of the variable that holds the key. Leave it out for a server with none."""
    price: PriceOption = None
    """US dollars for a million tokens, or `free`. The default is what genai-prices lists."""
    concurrency: int = Field(4, ge=1, le=256)
    """The most calls in flight at once."""
    timeout: float = Field(300, gt=0, le=86_400)
    """Seconds for one attempt."""
    retries: int = Field(3, ge=0, le=10)
    """Further attempts after a failure of one call. With 0, no rate limit or outage is waited for either."""


@dataclass(frozen=True, kw_only=True)
class Service:
    url: str
    model: str | None  # None if a program names one in each request
    options: ServiceOptions
    rates: Rates | None
    tier: Tier = ()
    client: Literal["openai", "anthropic", "plain"] = "plain"
    verify: bool = True

    @property
    def endpoint(self) -> Endpoint:
        # Turning the check off lets others read the key, so the base must allow that as well.
        unverified = not self.verify and self.options.api_key_env and self.url.startswith("https:")
        return Endpoint(base_url=self.url + ("#unverified" if unverified else ""), api_key_env=self.options.api_key_env)

    @property
    def is_vendors(self) -> bool:
        """Whether it is known that no file of a repository stands behind it."""
        return urlsplit(self.url).hostname in ("api.openai.com", "api.anthropic.com")

    def route(self, path: str) -> str:
        parts = urlsplit(self.url)
        return urlunsplit(parts._replace(path=parts.path.rstrip("/") + path))

    @property
    def messages_url(self) -> str:
        # Anthropic's own clients take a URL without the version.
        return self.route("/messages" if urlsplit(self.url).path.rstrip("/").endswith("/v1") else "/v1/messages")

    def headers(self, key: str, *, for_messages: bool) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {key}"} if key else {}
        if not for_messages:
            return bearer
        # A gateway that serves both vendors' APIs may read the key from either place.
        own = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        return own if self.client == "anthropic" else own | bearer

    def price(self, body: Body) -> Price | None:
        """The given rates hold for the configured model and tier; a request for another pays what is listed."""
        model, tier = str(body.get("model", self.model)), tier_of(body) or self.tier
        given = GivenPrice(self.rates, dict(self.tier).get("service_tier")) if self.rates else None
        if given and (model, tier) == (self.model, self.tier):
            return given
        if listed := listed_price(self.url, model, tier):
            return listed
        if given and model == self.model and dict(tier).keys() == {"service_tier"}:
            return given.at_tier(dict(tier)["service_tier"])
        return given if self.model is None or self.rates == FREE else None

    @property
    def is_unpriced(self) -> bool:
        """Whether it names a model that has no price."""
        return bool(self.model) and self.price({}) is None

    @property
    def prices(self) -> str:
        """For the key of whatever is stored with a cost in it."""
        return self.rates.model_dump_json() if self.rates else version("genai-prices")

    def worst_cost(self, body: Body, wire: Wire) -> Spend:
        usage, price = worst_usage(body, wire), self.price(body)
        return Spend(usd=price.most_usd(usage) if price else 0, tokens=usage.input + usage.output, calls=1)

    def sells(self) -> tuple[str, str | None, Tier]:
        return self.url.rstrip("/"), self.model, self.tier


@dataclass(frozen=True, kw_only=True)
class ServedSpec(PlainSpec):
    """A model that calls a server, itself or through a program."""

    service: Service | None

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return (self.service.endpoint,) if self.service else ()

    @property
    def prices(self) -> str:
        return self.service.prices if self.service else ""

    def priced_by(self, base: tuple[ModelSpec, ...]) -> tuple[ModelSpec, str | None]:
        own = self.service
        if own is None:
            return cast(ModelSpec, self), None
        ordered = sorted(base, key=lambda spec: spec.name != self.name)
        context = [spec.service for spec in ordered if isinstance(spec, ServedSpec) and spec.service]
        rates = next((each.rates for each in context if each.rates and each.sells() == own.sells()), None)
        if rates or not own.rates or (own.model and listed_price(own.url, own.model, own.tier)):
            return cast(ModelSpec, self._at(own, rates)), None
        note = (
            f"Neither the base nor genai-prices has a price for `{own.model or self.name}`, so the change's own is used"
        )
        return cast(ModelSpec, self), f"{note}: {own.rates.description}."

    def _at(self, service: Service, rates: Rates | None) -> Self:
        return replace(self, service=replace(service, rates=rates))


def chat_limit_field(url: str, given: LimitField | None, body: Body) -> str:
    """Reasoning models reject the old field, and many other servers ignore the new one, which lifts the limit."""
    host = f".{urlsplit(url).hostname}"
    takes_new = host.endswith((".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com"))
    return given or ("max_completion_tokens" if takes_new and "max_tokens" not in body else "max_tokens")


def limit_fallbacks(given: LimitField | None, body: Body) -> dict[str, str | None]:
    """At any other host the server's refusal tells, unless the user chose the field."""
    return {} if given or "max_tokens" in body else {"max_tokens": "max_completion_tokens"}


def read_key(variable: str | None, environ: Mapping[str, str], name: str) -> str:
    if variable is None:
        return ""
    key = environ.get(variable, "").strip()
    if not key:
        raise MissingKeyError(
            f"the model `{name}` needs a key in {variable}, which is empty; set it, in a workflow from a secret"
        )
    if not (key.isascii() and key.isprintable()):
        raise MissingKeyError(f"{variable} holds a line break or another character that no key has; set it again")
    return key
