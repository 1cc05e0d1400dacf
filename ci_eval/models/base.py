"""The seam between suites and whatever answers their prompts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Protocol, cast

from ci_eval.config.harmless import HARMLESS_KEYS
from ci_eval.config.schema import Endpoint
from ci_eval.config.section import Options, Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import Part
from ci_eval.results import PartKind, Spend, TrialStep


@dataclass(frozen=True, kw_only=True)
class InfillContext:
    """A file with a hole in it, for subjects that build their own prompt."""

    prefix: str
    suffix: str
    path: str
    language: str
    related: tuple[tuple[str, str], ...] = ()  # (path, snippet)


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """All that a subject may see of a case."""

    text: str  # sent unchanged; in chat, as the last message
    system: str | None = None
    history: tuple[tuple[Literal["user", "assistant"], str], ...] = ()
    gap: InfillContext | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)  # what `command` gets on stdin
    temperature: float | None = None  # replaces the configured one


class Finish(StrEnum):
    """How a reply ended. All but `COMPLETE` are the subject's own doing."""

    COMPLETE = "complete"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    PROMPT_TOO_LONG = "prompt too long"
    CRASHED = "crashed"


@dataclass(frozen=True, kw_only=True)
class SentRequest:
    """One request that a program made through the metering proxy."""

    text: str  # all of it, as lines that diff well: route, model, parameters, headers, tools, messages
    step: TrialStep  # in short, with the model's reply, as an agent's transcript has it
    said: str = ""  # the text of the model's reply
    tool_calls: tuple[tuple[str, str], ...] = ()  # of that reply: (name, arguments as JSON or a custom tool's text)
    offered_tools: tuple[str, ...] = ()  # named as their calls would be


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    finish: Finish = Finish.COMPLETE
    detail: str = ""
    mostly_reasoning: bool = False  # it was truncated, and reasoning had taken most of the limit
    cost: Spend = field(default_factory=Spend)  # as first paid, even if replayed; `seconds` is the latency
    receipts: Mapping[str, float] = field(default_factory=dict)  # the dollars of `cost`, by the call that paid them
    served: tuple[str, ...] = ()  # the models that the provider says answered, sorted
    unpriced: tuple[str, ...] = ()  # the models that a program asked for and that have no price of their own, sorted
    requests: tuple[SentRequest, ...] = ()  # of a program, in the order that it made them

    def __post_init__(self) -> None:
        for name in ("text", "detail"):
            object.__setattr__(self, name, without_surrogates(getattr(self, name)))


def without_surrogates(text: str) -> str:
    """JSON can carry half a surrogate pair, which no file or report can."""
    return text.encode(errors="replace").decode()


def receipts_of(replies: Iterable[Reply]) -> dict[str, float]:
    return {call: usd for reply in replies for call, usd in reply.receipts.items()}


class Model(Protocol):
    """Safe to share between threads; it keeps to its own concurrency."""

    @property
    def description(self) -> str:
        """For people: the model's name, or the server's version and hash."""

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        """One reply, through the cache and under the cap. The same prompt and `sample` replay the same reply.

        Raises `ProviderError`, `SandboxError` or `BudgetExhausted` when there is no answer to judge.
        """

    def close(self) -> None: ...


class ModelSpec(Protocol):
    """One validated entry of `models`. Reading it costs nothing and contacts nothing."""

    @property
    def name(self) -> str: ...

    @property
    def style(self) -> Literal["chat", "completion", "gap", "program"]:
        """Whether it answers a message, continues `Prompt.text`, reads only `Prompt.gap`, or takes all as data."""

    @property
    def concurrency(self) -> int: ...

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """Every URL that it would call, each with the variable whose key it would send."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """As JSON, every key of its entry but the price and the harmless ones, with hashes for the files they name."""

    @property
    def parts(self) -> Sequence[Part]:
        """That of `settings`, then any that a report names and a run undoes apart, such as the version of a server."""

    @property
    def cuts_answers(self) -> bool:
        """Whether its replies end where the hole does, and so are inserted as they stand."""

    @property
    def files(self) -> tuple[str, ...]:
        """The files that its own program is given, from the repository's root. None may hold a case's answer."""

    def with_server_of(self, other: ModelSpec) -> ModelSpec: ...

    def keeping_from(self, paths: Collection[str]) -> ModelSpec:
        """Its program is not given these files, unless its entry lists them."""

    def priced_by(self, base: tuple[ModelSpec, ...]) -> tuple[ModelSpec, str | None]:
        """This model at the base's price, else genai-prices', else its own; and a note if it took its own."""

    def worst_cost(self, prompt: Prompt) -> Spend:
        """The most that one answer could cost, if no call fails."""

    def open(self, context: RunContext) -> Model:
        """Spends nothing. Raises `MissingKeyError`, or `ConfigError` for an unknown price under a money cap."""


@dataclass(frozen=True, kw_only=True)
class PlainSpec:
    """A model with no endpoint, server, files or price."""

    name: str

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return ()

    @property
    def parts(self) -> tuple[Part, ...]:
        return (Part(kind=PartKind.MODEL, facts=cast(ModelSpec, self).settings),)

    @property
    def cuts_answers(self) -> bool:
        return False

    @property
    def files(self) -> tuple[str, ...]:
        return ()

    def with_server_of(self, other: ModelSpec) -> ModelSpec:
        return cast(ModelSpec, self)

    def keeping_from(self, paths: Collection[str]) -> ModelSpec:
        return cast(ModelSpec, self)

    def priced_by(self, base: tuple[ModelSpec, ...]) -> tuple[ModelSpec, str | None]:
        return cast(ModelSpec, self), None


def settings_of(options: Options, *elsewhere: str) -> dict[str, Any]:
    """The price is the yardstick's. The keys of `elsewhere` count by what they name, or in another part."""
    return options.model_dump(mode="json", exclude={"price", "prices", *HARMLESS_KEYS, *elsewhere})


class Provider(Protocol):
    """What each provider's module has."""

    @property
    def OPTIONS(self) -> type[Options]: ...

    def load(self, name: str, section: Section, tree: Tree) -> ModelSpec: ...
