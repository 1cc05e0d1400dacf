"""`provider: openai`: OpenAI, and any server that speaks its API."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal
from urllib.parse import urlsplit, urlunsplit

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.models.base import Prompt
from ci_eval.models.http import wires
from ci_eval.models.http.service import Service, Url
from ci_eval.models.metering.prices import tier_of
from ci_eval.models.providers.hosted import HostedOptions, HostedSpec, conversation

DEFAULT_URL = "https://api.openai.com/v1"
LimitField = Literal["max_tokens", "max_completion_tokens"]


class OpenAIOptions(HostedOptions):
    """OpenAI, or any server that speaks its API."""

    provider: Literal["openai"]
    base_url: Url = DEFAULT_URL
    api: Literal["chat", "completions", "infill"] = "chat"
    """`infill` sends the text on both sides of a hole to a fill-in-the-middle route."""
    infill: Literal["llama.cpp", "suffix", "mistral"] | None = None
    """Which route that is. The default is `mistral` at Mistral, else llama.cpp's; Ollama and DeepSeek take `suffix`."""
    max_tokens_field: LimitField | None = None
    """The field for the limit in chat. The default is `max_completion_tokens` at OpenAI and Azure alone."""


def chat_limit_field(url: str, given: LimitField | None, body: wires.Body) -> str:
    """Reasoning models reject the old field, and many other servers ignore the new one, which lifts the limit."""
    host = f".{urlsplit(url).hostname}"
    takes_new = host.endswith((".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com"))
    return given or ("max_completion_tokens" if takes_new and "max_tokens" not in body else "max_tokens")


def _chat(options: OpenAIOptions, prompt: Prompt) -> dict[str, Any]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    field = chat_limit_field(options.base_url, options.max_tokens_field, options.params)
    return options.body(prompt, field) | {"messages": system + conversation(prompt)}


def _completion(options: OpenAIOptions, prompt: Prompt) -> dict[str, Any]:
    earlier = [*filter(None, [prompt.system]), *(text for _, text in prompt.history)]
    return options.body(prompt, "max_tokens") | {"prompt": "\n\n".join([*earlier, prompt.text])}


def _with_suffix(options: OpenAIOptions, prompt: Prompt) -> dict[str, Any]:
    prefix, suffix = _sides(prompt)
    return options.body(prompt, "max_tokens") | {"prompt": prefix, "suffix": suffix}


def _llama_cpp_infill(options: OpenAIOptions, prompt: Prompt) -> dict[str, Any]:
    prefix, suffix = _sides(prompt)
    extra = [{"filename": path, "text": text} for path, text in (prompt.gap.related if prompt.gap else ())]
    sides = {"input_prefix": prefix, "input_suffix": suffix} | ({"input_extra": extra} if extra else {})
    return options.body(prompt, "n_predict") | sides


def _sides(prompt: Prompt) -> tuple[str, str]:
    return (prompt.gap.prefix, prompt.gap.suffix) if prompt.gap else (prompt.text, "")


OPTIONS = OpenAIOptions


def load(name: str, section: Section, tree: Tree) -> HostedSpec:
    options = section.parse(OPTIONS)
    if options.infill and options.api != "infill":
        raise section.at("infill").error("has no effect here; add `api: infill`, or remove it")
    url = options.base_url
    service = Service(
        url=url,
        model=options.model,
        options=options,
        rates=options.price,
        tier=tier_of(options.params),
        client="openai",
    )
    parts = urlsplit(url)
    at_root = urlunsplit(parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + "/infill"))
    infill = options.infill or ("mistral" if f".{parts.hostname}".endswith(".mistral.ai") else "llama.cpp")
    route, wire, request = {
        "chat": (service.route("/chat/completions"), wires.OPENAI, _chat),
        "completions": (service.route("/completions"), wires.OPENAI, _completion),
        "suffix": (service.route("/completions"), wires.OPENAI, _with_suffix),
        "mistral": (service.route("/fim/completions"), wires.OPENAI, _with_suffix),
        "llama.cpp": (at_root, wires.LLAMA_CPP, _llama_cpp_infill),
    }[infill if options.api == "infill" else options.api]
    return HostedSpec(
        name=name,
        service=service,
        options=options,
        style="chat" if options.api == "chat" else "gap" if options.api == "infill" else "completion",
        url=route,
        wire=wire,
        request=partial(request, options),
    ).checked(section)
