"""What the providers that send a prompt straight to a server have in common."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from weakref import WeakValueDictionary

from pydantic import Field, JsonValue

from ci_eval.config.section import Section
from ci_eval.context import RunContext
from ci_eval.models.base import Finish, InfillContext, Prompt, Reply, settings_of
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.screening import unlisted_in
from ci_eval.models.http.service import RemoteModelOptions, ServedSpec, Service
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.http.wires import Body, Unmeterable, Wire, output_limit, with_limit, worst_usage
from ci_eval.models.pricing.usage import read_usage
from ci_eval.models.replies.extract import is_starved
from ci_eval.models.replies.marks import answer_text
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Spend

DEFAULT_MAX_TOKENS = 1024
REASONING_MAX_TOKENS = 8192
_OURS = ("model", "messages", "prompt", "input", "input_prefix", "input_suffix")


class HostedOptions(RemoteModelOptions):
    """A model behind an API."""

    model: str = Field(min_length=1)
    """The provider's name for it. At Azure, the deployment's name; give `price` too."""
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, ge=1, le=10**7)
    """The longest reply, reasoning included. Without it, a model that uses 1024 on reasoning gets 8192."""
    params: dict[str, JsonValue] = {}
    """Further fields of the request, sent as given."""

    @property
    def has_limit(self) -> bool:
        return "max_tokens" in self.model_fields_set or output_limit(self.params) is not None

    def body(self, prompt: Prompt, limit_field: str) -> dict[str, Any]:
        """All of a request but the prompt itself."""
        temperature = {} if prompt.temperature is None else {"temperature": prompt.temperature}
        limit = (
            self.max_tokens if "max_tokens" in self.model_fields_set else output_limit(self.params) or self.max_tokens
        )
        return {"model": self.model, limit_field: limit, **self.params, **temperature}


@dataclass(frozen=True, kw_only=True)
class HostedSpec(ServedSpec):
    service: Service
    options: HostedOptions
    style: Literal["chat", "completion", "gap"]
    url: str
    wire: Wire
    request: Callable[[Prompt], Body]
    fallbacks: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def concurrency(self) -> int:
        return self.options.concurrency

    @property
    def settings(self) -> dict[str, Any]:
        # Writing the default limit out is an edit, as it takes the larger one away.
        return settings_of(self.options) | (
            {} if "max_tokens" in self.options.model_fields_set else {"max_tokens": None}
        )

    @property
    def may_raise_limit(self) -> bool:
        return self.style == "chat" and not self.options.has_limit

    def call(self, prompt: Prompt) -> ModelCall:
        # Drop the temperature if the server rejects it, as that of a reasoning model does.
        droppable = {} if prompt.temperature is None else {"temperature": None}
        return ModelCall(self.url, self.request(prompt), self.wire, fallbacks={**self.fallbacks, **droppable})

    def worst_cost(self, prompt: Prompt) -> Spend:
        body = self.request(prompt)
        bodies = [body, with_limit(body, REASONING_MAX_TOKENS)] if self.may_raise_limit else [body]
        return sum((self.service.worst_cost(each, self.wire) for each in bodies), Spend())

    def open(self, context: RunContext) -> HostedModel:
        return HostedModel(self, Upstream(self.name, self.service, context))

    def checked(self, section: Section) -> HostedSpec:
        self.service.checked(section)
        for key in self.options.params:
            if key in _OURS or (key == "stream" and self.options.params[key]):
                raise section.at("params", key).error("ci-eval sets this field itself; remove it")
        try:
            body = self.request(Prompt(text="", gap=InfillContext(prefix="", suffix="", path="", language="")))
            unlisted_in(body, self.wire)
            worst_usage(body, self.wire)
        except Unmeterable as error:
            raise section.at("params").error(str(error)) from error
        return self


class HostedModel:
    def __init__(self, spec: HostedSpec, upstream: Upstream) -> None:
        self.description = spec.options.model
        self._spec, self._upstream = spec, upstream
        self._reasons_at_length = False
        self._asking: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        call = self._spec.call(prompt)
        if not self._spec.may_raise_limit:
            return self._upstream.exchange(call, sample).reply
        with self._lock:
            asking = self._asking.setdefault(call.key(sample), threading.RLock())
        with asking:  # two sides that ask the same must share a reply, whichever limit it comes under
            return self._with_room_to_reason(call, sample)

    def close(self) -> None:
        self._upstream.close()

    def _with_room_to_reason(self, call: ModelCall, sample: SampleId) -> Reply:
        """Under the default limit, or under a larger one for a model that has shown that it needs it."""
        upstream = self._upstream
        larger = replace(call, body=with_limit(call.body, REASONING_MAX_TOKENS))
        needs_room = self._reasons_at_length or upstream.is_stored(larger, sample)
        skips_default = needs_room and not upstream.is_stored(call, sample)
        if skips_default and _stands_for_the_default(roomy := upstream.exchange(larger, sample)):
            return roomy.reply
        if not is_starved(first := upstream.exchange(call, sample).reply):
            return first
        reply = upstream.exchange(larger, sample).reply
        if reply.finish is Finish.PROMPT_TOO_LONG:  # a small context has no room for the larger limit
            return first
        self._reasons_at_length = True
        return reply


def _stands_for_the_default(larger: Exchange) -> bool:
    """Whether the default limit would have led here. A long answer with little reasoning is cut off under it."""
    if (usage := read_usage(larger.body)) is None:
        return False
    text = larger.reply.text
    reasoning = usage.reasoning or usage.output * (len(text) - len(answer_text(text))) / max(1, len(text))
    return usage.output <= DEFAULT_MAX_TOKENS or 2 * reasoning > DEFAULT_MAX_TOKENS


def conversation(prompt: Prompt) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in (*prompt.history, ("user", prompt.text))]
