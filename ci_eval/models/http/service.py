"""The part of a model's entry that says which server answers, with which key and at what price."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal, Self, cast
from urllib.parse import urlsplit, urlunsplit

from pydantic import AfterValidator, Field, model_validator

from ci_eval.config.access import (
    LOOPBACK,
    AnthropicSignIn,
    AzureSignIn,
    BedrockSignIn,
    Headers,
    SignIn,
    Variable,
    VertexSignIn,
)
from ci_eval.config.schema import Endpoint
from ci_eval.config.section import Options, Section
from ci_eval.errors import MissingKeyError
from ci_eval.models.base import ModelSpec, PlainSpec
from ci_eval.models.http.screening import unlisted_in
from ci_eval.models.http.wires import OPENAI, Body, Wire, worst_usage
from ci_eval.models.pricing.price_list import PriceList, Quote, quotes_of
from ci_eval.models.pricing.prices import FREE, ModelPrice, Price, PriceOption, is_free, tier_of
from ci_eval.results import Spend

# Where a job with `id-token: write` asks GitHub for its identity, and with what.
IDENTITY_URL, IDENTITY_TOKEN = "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
_AWS_REGION = re.compile(r"\.([a-z]{2,8}(?:-[a-z]+)+-\d+)\.")
_VERTEX_PLACE = re.compile(r"(.+)/projects/([^/]+)/locations/([^/?]+)")


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s\\#]", url):
        raise ValueError("this is not a URL; give one such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc:
        raise ValueError("a URL must not hold a password; put the key in a variable, and name that in `api_key_env`")
    return url


LimitField = Literal["max_tokens", "max_completion_tokens"]
Url = Annotated[str, AfterValidator(check_url)]


class RemoteModelOptions(Options):
    """The keys of `openai`, `anthropic`, `command` and `llm-ls` models."""

    api_key_env: Variable | None = None
    """The name of the variable that holds the key. Leave it out for a server with none."""
    sign_in: SignIn | None = None
    """In a workflow, sign in with its identity and no key. Elsewhere `api_key_env` is used."""
    headers: Headers = {}
    """Further headers for a gateway: each a text, or `{env: NAME}` for a secret. They replace an app's own of the
    same name."""
    price: PriceOption = None
    """US dollars for a million tokens, or `free`. The default is what genai-prices lists. A name that only resembles
    a listed one has no price."""
    prices: dict[str, ModelPrice] = {}
    """The same for each of several models that a program calls, by its name in the request. A request for any other
    model with no price is refused."""
    concurrency: int = Field(4, ge=1, le=256)
    """The most calls in flight at once."""
    timeout: float = Field(300, gt=0, le=86_400)
    """Seconds for one attempt, from its start to the last byte. A cached reply that took longer is asked for again."""
    retries: int = Field(3, ge=0, le=10)
    """Further attempts after a failure of one call. With 0, no rate limit or outage is waited for either."""

    @property
    def has_limit(self) -> bool:
        """Whether the limit on output is the entry's to answer for, and so is never raised."""
        return True

    @model_validator(mode="after")
    def _has_one_price(self) -> Self:
        if self.price and (model := getattr(self, "model", None)) in self.prices:
            raise ValueError(f"both `price` and `prices` give the price of `{model}`; remove one")
        return self


@dataclass(frozen=True, kw_only=True)
class Service:
    url: str
    model: str | None  # None if a program names one in each request
    options: RemoteModelOptions
    params: Body = field(default_factory=dict)  # the fields that its entry adds to each request
    granted_prices: PriceList | None = None  # the base's, in place of its own
    client: Literal["openai", "anthropic", "plain"] = "plain"
    verify: bool = True

    @property
    def endpoint(self) -> Endpoint:
        # Turning the check off lets others read the key, so the base must allow that as well.
        options = self.options
        own = Endpoint(
            base_url=self.url, api_key_env=options.api_key_env, sign_in=options.sign_in, headers=options.headers
        )
        unverified = not self.verify and own.has_secret and self.url.startswith("https:")
        return own.model_copy(update={"base_url": f"{self.url}#unverified"}) if unverified else own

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

    @property
    def aws_region(self) -> str | None:
        found, entry = _AWS_REGION.search(str(urlsplit(self.url).hostname)), self.options.sign_in
        return (entry.region or (found[1] if found else None)) if isinstance(entry, BedrockSignIn) else None

    @property
    def vertex_place(self) -> tuple[str, ...] | None:
        """The API's root, the project and the location."""
        found = _VERTEX_PLACE.match(self.url)
        return found.groups() if found and isinstance(self.options.sign_in, VertexSignIn) else None

    def checked(self, entry: Section) -> Service:
        match self.options.sign_in:
            case BedrockSignIn() if not self.aws_region:
                fix = "give a `base_url` such as https://bedrock-runtime.us-east-1.amazonaws.com, or a `region`"
            case VertexSignIn() if not self.vertex_place:
                fix = "give a `base_url` such as https://aiplatform.googleapis.com/v1/projects/NAME/locations/global"
            case AzureSignIn() if self.is_vendors:
                fix = "give a `base_url` such as https://NAME.openai.azure.com/openai/v1"
            case AnthropicSignIn() if urlsplit(self.url).hostname == "api.openai.com":
                fix = "give `base_url: https://api.anthropic.com`"
            case None:
                return self
            case _ if "authorization" in self.options.headers:
                raise entry.at("headers").error("`sign_in` sets `authorization` itself; remove one of the two")
            case _ if urlsplit(self.url).scheme == "http" and urlsplit(self.url).hostname not in LOOPBACK:
                fix = "give a URL that starts with https://"
            case _:
                return self
        raise entry.at("sign_in").error(f"does not fit {self.url}; {fix}")

    @property
    def unlisted_params(self) -> frozenset[str]:
        return frozenset(each.name for each in unlisted_in({"model": self.model, **self.params}, OPENAI))

    @property
    def quotes(self) -> list[Quote]:
        return quotes_of(self.model, tier_of(self.params), self.options.price, self.options.prices)

    @cached_property
    def price_list(self) -> PriceList:
        prices = self.granted_prices or PriceList.of(self.url, self.quotes)
        # Where an entry's model is free, so are the others that nothing prices.
        own = prices.price(self.model, ()) if self.model and not self.options.prices else None
        return replace(prices, last=(*prices.last, Quote(None, (), FREE))) if own and is_free(own) else prices

    def price(self, body: Body) -> Price | None:
        return self.price_list.price(str(body.get("model", self.model)), tier_of({**self.params, **body}))

    @property
    def is_unpriced(self) -> bool:
        """Whether it names a model that has no price."""
        return bool(self.model) and self.price({}) is None

    @property
    def prices(self) -> str:
        """For the key of whatever is stored with a cost in it."""
        return self.price_list.identity

    def worst_cost(self, body: Body, wire: Wire) -> Spend:
        usage, price = worst_usage(body, wire), self.price(body)
        return Spend(usd=price.most_usd(usage) if price else 0, tokens=usage.input + usage.output, calls=1)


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
        named = {own.model, *own.options.prices}
        quotes = [
            quote
            for spec in sorted(base, key=lambda spec: spec.name != self.name)
            if isinstance(spec, ServedSpec) and spec.service and spec.service.url.rstrip("/") == own.url.rstrip("/")
            for quote in spec.service.quotes
            if spec.name == self.name or quote.model in named
        ]
        prices, kept = PriceList.of(own.url, quotes).filled_by(own.quotes)
        notes = (
            f"Neither the base nor genai-prices has a price for `{each.model or self.name}`, so the change's own is "
            f"used: {each.rates.description}."
            for each in kept
        )
        return cast(ModelSpec, replace(self, service=replace(own, granted_prices=prices))), " ".join(notes) or None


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
