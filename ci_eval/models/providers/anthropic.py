"""`provider: anthropic`: Anthropic's own Messages API."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.models.base import Prompt
from ci_eval.models.http import wires
from ci_eval.models.http.service import Service, Url
from ci_eval.models.providers.hosted import HostedOptions, HostedSpec, conversation


class AnthropicOptions(HostedOptions):
    """Anthropic's Messages API. Thinking is paid for, but is not part of the answer."""

    provider: Literal["anthropic"]
    base_url: Url = "https://api.anthropic.com/v1"
    """The server's address."""
    api: Literal["chat"] = "chat"


def _request(options: AnthropicOptions, prompt: Prompt) -> dict[str, Any]:
    body = options.body(prompt, "max_tokens") | {"messages": conversation(prompt)}
    if prompt.temperature is not None:
        body["temperature"] = min(prompt.temperature, 1)  # its scale ends there, and a strategy may ask for more
    return body | ({"system": prompt.system} if prompt.system else {})


OPTIONS = AnthropicOptions


def load(name: str, section: Section, tree: Tree) -> HostedSpec:
    options = section.parse(OPTIONS)
    service = Service(
        url=options.base_url, model=options.model, options=options, params=options.params, client="anthropic"
    )
    return HostedSpec(
        name=name,
        service=service,
        options=options,
        style="chat",
        url=service.messages_url,
        wire=wires.ANTHROPIC,
        request=partial(_request, options),
    ).checked(section)
