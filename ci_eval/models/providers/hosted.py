"""What the providers that send a prompt straight to a server have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, JsonValue

from ci_eval.config.section import Section
from ci_eval.context import RunContext
from ci_eval.models.base import InfillContext, Prompt, Reply
from ci_eval.models.http.service import ServedSpec, Service, ServiceOptions, settings_of
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.http.wires import Body, Unmeterable, Wire, output_limit, worst_usage
from ci_eval.results import Spend

DEFAULT_MAX_TOKENS = 1024
_OURS = ("model", "messages", "prompt", "input_prefix", "input_suffix")


class HostedOptions(ServiceOptions):
    model: str = Field(min_length=1)
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, ge=1, le=10**7)
    """The longest reply, reasoning included."""
    params: dict[str, JsonValue] = {}
    """Further fields of the request, sent as given."""

    def body(self, prompt: Prompt, limit_field: str) -> dict[str, Any]:
        """All of a request but the prompt itself."""
        warmth = {} if prompt.temperature is None else {"temperature": prompt.temperature}
        limit = (
            self.max_tokens if "max_tokens" in self.model_fields_set else output_limit(self.params) or self.max_tokens
        )
        return {"model": self.model, limit_field: limit, **self.params, **warmth}


@dataclass(frozen=True, kw_only=True)
class HostedSpec(ServedSpec):
    service: Service
    options: HostedOptions
    style: Literal["chat", "completion", "gap"]
    url: str
    wire: Wire
    request: Callable[[Prompt], Body]

    @property
    def concurrency(self) -> int:
        return self.options.concurrency

    @property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.options)

    def worst_cost(self, prompt: Prompt) -> Spend:
        return self.service.worst_cost(self.request(prompt), self.wire)

    def open(self, context: RunContext) -> HostedModel:
        return HostedModel(self, Upstream(self.name, self.service, context))

    def checked(self, section: Section) -> HostedSpec:
        for key in self.options.params:
            if key in _OURS or (key == "stream" and self.options.params[key]):
                raise section.at("params", key).error("ci-eval sets this field itself; remove it")
        try:
            worst_usage(
                self.request(Prompt(text="", gap=InfillContext(prefix="", suffix="", path="", language=""))), self.wire
            )
        except Unmeterable as error:
            raise section.at("params").error(str(error)) from error
        return self


@dataclass(frozen=True)
class HostedModel:
    spec: HostedSpec
    upstream: Upstream

    @property
    def description(self) -> str:
        return self.spec.options.model

    def complete(self, prompt: Prompt, sample: str) -> Reply:
        return self.upstream.exchange(self.spec.url, self.spec.request(prompt), self.spec.wire, sample).reply

    def close(self) -> None:
        self.upstream.close()


def conversation(prompt: Prompt) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in (*prompt.history, ("user", prompt.text))]
