"""What can be learnt of a model at no cost: its price, and whether its server answers and takes the key."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from ci_eval.errors import MissingKeyError
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.models.http.connection import Connection
from ci_eval.models.http.failures import SignInFailed, classify
from ci_eval.models.http.service import ServedSpec, Service
from ci_eval.models.http.wires import OPENAI, output_limit
from ci_eval.models.providers.hosted import HostedSpec

_ROOM_TO_REASON = 2048
# Families that reason unless told not to. Providers' lists of models do not say.
_REASONS = re.compile(
    r"(?<![a-z0-9])(?:o[1-9]|r1|qwq|gpt-?(?:[5-9]|oss))(?![a-z0-9])(?!.*chat)|codex|(?<!non-)reason|think|magistral"
    r"|claude-(?:[a-z]+-)?[5-9](?!\d)|gemini-(?:2\.5(?!-flash-lite)|[3-9]|(?:flash|pro)-latest)|deepseek-(?:v[4-9]|flash)"
    r"|qwen-?3(?!.*(?:coder|instruct))|glm-?(?:4\.[5-9]|[5-9])|grok-(?:3-mini|[4-9]|code)(?!.*non-reason)|minimax-m"
)
_RESPONSES_ONLY = re.compile(r"codex|(?:o\d|gpt-[\d.]+)-(?:pro|cyber)\b|deep-research|computer-use")
_CHAT_MODELS = re.compile(r"gpt-[4-9]|o[1-9]\b")
# Gateways that serve every model by chat.
_TRANSLATING_HOSTS = ("openrouter.ai",)


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    message: str  # if not ok, with the fix


def describe_price(spec: ModelSpec) -> Diagnosis:
    """Not ok if the price is unknown, which is an error only under `budget.usd`."""
    service = _service(spec)
    if service is None:
        return Diagnosis(True, "as recorded" if spec.settings.get("provider") == "replay" else "free")
    if price := service.price({}):
        return Diagnosis(True, price.description)
    if service.model is None:
        return Diagnosis(True, "what genai-prices lists for each model that the program names")
    return Diagnosis(False, f"genai-prices lists no price for `{service.model}` at {service.url}; give `price`")


def warnings_on(spec: ModelSpec) -> Iterator[str]:
    """What its name and settings say will go wrong, each with the fix. A name is only a guess."""
    if not isinstance(spec, HostedSpec):
        return
    options, api = spec.options, spec.settings["api"]
    name, limit = options.model.lower(), output_limit(spec.request(Prompt(text=""))) or 0
    if options.has_limit and limit < _ROOM_TO_REASON and _reasons(name, options.params):
        yield (
            f"`{options.model}` is a reasoning model, and its reasoning counts against `max_tokens`, so {limit:,} may "
            "leave nothing for the answer; give 4096 or more, or remove `max_tokens`"
        )
    if spec.wire is OPENAI and urlsplit(spec.url).hostname not in _TRANSLATING_HOSTS and "/" not in name:
        if _RESPONSES_ONLY.search(name):
            yield f"OpenAI serves `{options.model}` by the Responses API alone; set `api: responses`"
        elif api != "chat" and _CHAT_MODELS.match(name):
            yield f"OpenAI does not serve `{options.model}` by `api: {api}`; set `api: chat`"
    if urlsplit(spec.url).hostname == "api.deepseek.com" and api == "infill" and "/beta/completions" not in spec.url:
        yield "DeepSeek fills in the middle under /beta; end `base_url` with that, and set `infill: suffix`"


def _reasons(name: str, params: Mapping[str, Any]) -> bool:
    for key in ("reasoning_effort", "reasoning", "thinking"):
        setting = params.get(key)
        level = setting.get("effort") or setting.get("type") if isinstance(setting, dict) else setting
        if level:
            return level not in ("none", "minimal", "disabled")
    return bool(_REASONS.search(name))


def probe(spec: ModelSpec, environ: Mapping[str, str], seconds: float = 10) -> Diagnosis:
    """Asks the server for its list of models, which is never billed."""
    from ci_eval.models.http.transport import NoReply

    service = _service(spec)
    if service is None:
        return Diagnosis(True, "needs no server")
    try:
        connection = Connection(spec.name, service, environ)
    except MissingKeyError as error:
        return Diagnosis(False, str(error))
    try:
        if service.aws_region or service.vertex_place:  # they list their models elsewhere
            connection.credential()
            return Diagnosis(True, f"has a credential for {service.url}; its rights and the model are unchecked")
        response = connection.send(
            _list_of_models(service), {}, None, seconds, is_messages=service.client == "anthropic"
        )
    except (NoReply, SignInFailed) as error:
        return Diagnosis(False, f"{service.url}: {error}")
    finally:
        connection.close()
    if response.status in (404, 405, 501):
        return Diagnosis(True, f"{service.url} answers, but lists no models, so the key and the model are unchecked")
    if response.status != 200:
        return Diagnosis(
            False, f"{service.url}: {classify(response.status, response.headers, response.body, {}).message}"
        )
    listed = response.body.get("data") if isinstance(response.body, dict) else None
    names = [str(each.get("id")) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if service.model and names and service.model not in names:
        # Not a fault: aliases go unlisted, and a server with one model ignores the name.
        shown = ", ".join(name[:60] for name in names[:5])
        return Diagnosis(True, f"{service.url} answers, but `{service.model}` is not in its list ({shown})")
    return Diagnosis(True, f"{service.url} answers")


def _service(spec: ModelSpec) -> Service | None:
    return spec.service if isinstance(spec, ServedSpec) else None


def _list_of_models(service: Service) -> str:
    if service.client == "openai":
        return service.route("/models")
    parts = urlsplit(service.url)
    root = parts.path.rstrip("/").partition("/v1")[0].removesuffix("/generate").removesuffix("/api")
    return urlunsplit(parts._replace(path=f"{root}/v1/models"))
