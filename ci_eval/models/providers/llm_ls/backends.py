"""llm-ls's five backends: where a request goes, and where each keeps its settings."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from ci_eval.models.base import Finish
from ci_eval.models.http import wires
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.metering.meter import CallMeter
from ci_eval.models.metering.proxy import ProxyRequest, ProxyResponse
from ci_eval.models.providers.llm_ls.options import LlmLsOptions

DEFAULT_URL = "https://api-inference.huggingface.co"
DEFAULT_MAX_TOKENS = 150


@dataclass(frozen=True)
class _Format:
    path: str
    wire: wires.Wire
    limit: str
    nest: str | None = None  # the key that sampling settings go under
    top: tuple[str, ...] = ()  # keys that stay outside it


_FORMATS = {
    "huggingface": _Format("", wires.HUGGING_FACE, "max_new_tokens", "parameters", ("options",)),
    "tgi": _Format("/generate", wires.HUGGING_FACE, "max_new_tokens", "parameters"),
    "ollama": _Format(
        "/api/generate",
        wires.OLLAMA,
        "num_predict",
        "options",
        ("raw", "system", "template", "format", "keep_alive", "think", "suffix"),
    ),
    "openai": _Format("/v1/completions", wires.OPENAI, "max_tokens"),
    "llamacpp": _Format("/v1/completions", wires.LLAMA_CPP, "n_predict"),
}
_LIMITS = ("max_new_tokens", "max_tokens", "n_predict", "num_predict")


def service_url(options: LlmLsOptions) -> str:
    return options.model if options.model_is_url else options.url or DEFAULT_URL


def wire_of(options: LlmLsOptions) -> wires.Wire:
    return _FORMATS[options.backend].wire


def request_body(options: LlmLsOptions) -> dict[str, Any]:
    """The configured settings where this backend reads them, and with a limit. llm-ls itself would move nothing."""
    form = _FORMATS[options.backend]
    top: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    nested: dict[str, Any] = {}
    for key, value in options.request_body.items():
        if key in ("model", "prompt", "inputs") or (key == "stream" and value):
            raise wires.Unmeterable(f"llm-ls sets `{key}` itself; remove it")
        if key in ("parameters", form.nest):
            if not isinstance(value, dict):
                raise wires.Unmeterable(f"`{key}` should be a mapping of keys to values")
            nested |= value
        elif key != "stream":
            (top if key in form.top else settings)[key] = value
    settings |= nested
    limit = wires.output_limit(settings) or DEFAULT_MAX_TOKENS
    settings = {key: value for key, value in settings.items() if key not in _LIMITS} | {form.limit: limit}
    if form.nest != "parameters" and settings.pop("do_sample", True) is False:
        settings["temperature"] = 0
    return top | {form.nest: settings} if form.nest else settings


def full_request(options: LlmLsOptions, prompt: str) -> dict[str, Any]:
    """What a server that knows this backend would send."""
    body = request_body(options)
    if _FORMATS[options.backend].nest == "parameters":
        return body | {"inputs": prompt, "parameters": body["parameters"] | {"return_full_text": False}}
    return body | {"prompt": prompt, "model": options.model, "stream": False}


def route(options: LlmLsOptions, translate: bool, meter: CallMeter, request: ProxyRequest) -> ProxyResponse:
    """The path that llm-ls asks for is ignored: only the config says where a key goes.

    With `translate`, llm-ls takes the proxy for TGI, since it is too old to know the real backend.
    """
    if (body := request.body) is None:
        return ProxyResponse(404, "{}")
    form = _FORMATS[options.backend]
    if translate:
        body = full_request(options, str(body.get("inputs")))
    settings = body.setdefault(form.nest, {}) if form.nest else body
    if body.get("stream") or not isinstance(settings, dict):
        raise wires.Unmeterable("llm-ls sent a request of a form that its backend does not take")
    settings.setdefault(form.limit, wires.output_limit(request_body(options)))
    exchange = meter.ask(ModelCall(_endpoint(options, body), body, form.wire, headers=request.headers))
    text = exchange.reply.text
    if exchange.reply.finish in (Finish.REFUSED, Finish.PROMPT_TOO_LONG):
        text = ""
    elif not translate and options.backend != "llamacpp":
        return ProxyResponse(exchange.status, json.dumps(exchange.body))
    # In every backend's shape at once. Which one llm-ls expects of llama.cpp depends on its version.
    shapes = {"generated_text": text, "response": text, "content": text, "choices": [{"text": text}]}
    return ProxyResponse(200, json.dumps(shapes))


def _endpoint(options: LlmLsOptions, body: dict[str, Any]) -> str:
    url = service_url(options)
    if options.disable_url_path_completion or options.model_is_url:
        return url
    parts = urlsplit(url)
    path, wanted = parts.path.rstrip("/"), _FORMATS[options.backend].path
    if options.backend == "huggingface":
        path += f"/models/{options.model}"
    elif options.backend == "llamacpp" and path.endswith(("/completion", "/completions")):
        pass
    elif options.backend == "llamacpp" and "model" not in body:  # 0.5.3 speaks llama.cpp's own API
        path = path.removesuffix("/v1") + "/completions"
    elif not path.endswith(wanted):
        path = path.removesuffix(wanted.rpartition("/")[0]) + wanted
    return urlunsplit(parts._replace(path=path))
