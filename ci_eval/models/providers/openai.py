"""`provider: openai`: OpenAI, and any server that speaks its API."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal
from urllib.parse import urlsplit, urlunsplit

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.models.base import Prompt
from ci_eval.models.http import wires
from ci_eval.models.http.service import LimitField, Service, Url, chat_limit_field, limit_fallbacks
from ci_eval.models.providers.hosted import HostedOptions, HostedSpec, conversation

DEFAULT_URL = "https://api.openai.com/v1"


class OpenAIOptions(HostedOptions):
    """OpenAI, or any server that speaks its API."""

    provider: Literal["openai"]
    base_url: Url = DEFAULT_URL
    """The server's address. Redirects are not followed, and `OPENAI_BASE_URL` has no effect."""
    api: Literal["chat", "responses", "completions", "infill"] = "chat"
    """OpenAI's codex and `-pro` models need `responses`. `infill` sends the text on both sides of a hole to a
    fill-in-the-middle route."""
    infill: Literal["llama.cpp", "suffix", "mistral"] | None = None
    """Which route that is. The default is `mistral` at Mistral, else llama.cpp's; Ollama and DeepSeek take `suffix`."""
    max_tokens_field: LimitField | None = None
    """The field for the limit in chat. The default is `max_completion_tokens` at OpenAI, at Azure and wherever a
    server asks for it, and else `max_tokens`."""


def _chat(options: OpenAIOptions, prompt: Prompt) -> dict[str, Any]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    field = chat_limit_field(options.base_url, options.max_tokens_field, options.params)
    return options.body(prompt, field) | {"messages": system + conversation(prompt)}


def _response(options: OpenAIOptions, prompt: Prompt) -> dict[str, Any]:
    # Unlike chat, this API keeps each prompt at the provider unless told not to.
    body = {"store": False} | options.body(prompt, "max_output_tokens") | {"input": conversation(prompt)}
    return body | ({"instructions": prompt.system} if prompt.system else {})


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
    service = Service(url=url, model=options.model, options=options, params=options.params, client="openai")
    parts = urlsplit(url)
    at_root = urlunsplit(parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + "/infill"))
    infill = options.infill or ("mistral" if f".{parts.hostname}".endswith(".mistral.ai") else "llama.cpp")
    route, wire, request = {
        "chat": (service.route("/chat/completions"), wires.OPENAI, _chat),
        "responses": (service.route("/responses"), wires.RESPONSES, _response),
        "completions": (service.route("/completions"), wires.OPENAI, _completion),
        "suffix": (service.route("/completions"), wires.OPENAI, _with_suffix),
        "mistral": (service.route("/fim/completions"), wires.OPENAI, _with_suffix),
        "llama.cpp": (at_root, wires.LLAMA_CPP, _llama_cpp_infill),
    }[infill if options.api == "infill" else options.api]
    return HostedSpec(
        name=name,
        service=service,
        options=options,
        style="gap" if options.api == "infill" else "completion" if options.api == "completions" else "chat",
        url=route,
        wire=wire,
        request=partial(request, options),
        fallbacks=limit_fallbacks(options.max_tokens_field, options.params) if options.api == "chat" else {},
    ).checked(section)
