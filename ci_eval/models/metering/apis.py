"""OpenAI's and Anthropic's APIs as a program in a job sees them through the metering proxy."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from ci_eval.errors import ProviderError
from ci_eval.models.base import Finish
from ci_eval.models.http import wires
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.service import LimitField, Service, chat_limit_field, limit_fallbacks
from ci_eval.models.metering import streams
from ci_eval.models.metering.meter import CallMeter
from ci_eval.models.metering.proxy import ProxyRequest, ProxyResponse
from ci_eval.models.metering.stored_responses import StoredResponses

_DUMMY_KEY = "metered-by-ci-eval"
_BYTES_IN_A_TOKEN = 4
_MORE_ROOM = 4


@dataclass(frozen=True)
class _Api:
    wire: wires.Wire
    limit_field: str | None = None
    stream: Callable[[Any], str] | None = None


_APIS = {
    "/chat/completions": _Api(wires.OPENAI, "max_tokens", streams.of_choices),
    "/completions": _Api(wires.OPENAI, "max_tokens", streams.of_choices),
    "/responses": _Api(wires.RESPONSES, "max_output_tokens", streams.of_response),
    "/messages": _Api(wires.ANTHROPIC, "max_tokens", streams.of_message),
    "/embeddings": _Api(wires.EMBEDDINGS),
}


def client_env(origin: str, model: str | None) -> dict[str, str]:
    """What points both vendors' clients at a relay, under each name that a framework reads."""
    env = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{origin}/v1")
    env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), origin)
    env["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # its traces go to OpenAI itself, and it waits for them as it exits
    env |= {"OPENAI_API_KEY": _DUMMY_KEY, "ANTHROPIC_API_KEY": _DUMMY_KEY}
    return env | ({"OPENAI_MODEL": model, "ANTHROPIC_MODEL": model} if model else {})


class ApiRouter:
    """A `Router` for one case. A request goes to the service by the API that it came in, and is never translated.

    `limit` and `limit_field` are for a request that sets no limit on its output.
    """

    def __init__(
        self, service: Service | None, meter: CallMeter, limit: int, limit_field: LimitField | None = None
    ) -> None:
        self._service, self._meter, self._limit, self._limit_field = service, meter, limit, limit_field
        self._stored = StoredResponses()

    def __call__(self, request: ProxyRequest) -> ProxyResponse:
        path, service = request.path.removeprefix("/v1"), self._service
        if service is None:
            raise wires.Unmeterable("the program's entry names no server; give it `base_url` and `api_key_env`")
        if request.body is None:
            return _describe(path, service.model)
        if path in ("/messages/count_tokens", "/responses/input_tokens"):
            estimate = len(json.dumps(request.body)) // _BYTES_IN_A_TOKEN
            return ProxyResponse(200, json.dumps({"input_tokens": estimate}))
        if (api := _APIS.get(path)) is None:
            raise wires.Unmeterable(f"{path!r:.80} cannot be metered; use one of {', '.join(_APIS)}")
        call = self._call(service, path, request.body, request)
        exchange = self._meter.ask(call)
        is_our_limit = not service.options.has_limit and not any(request.body.get(key) for key in wires.LIMITS)
        if is_our_limit and exchange.reply.finish is Finish.TRUNCATED:
            exchange = self._with_more_room(call)
        if exchange.status != 200:
            return ProxyResponse(exchange.status, json.dumps(exchange.body), key=exchange.key)
        if api.wire is wires.RESPONSES:
            self._stored.add(call.body, exchange)
        if request.streams and api.stream:
            return ProxyResponse(200, api.stream(exchange.body), "text/event-stream", exchange.key)
        return ProxyResponse(200, json.dumps(exchange.body), key=exchange.key)

    def _with_more_room(self, call: ModelCall) -> Exchange:
        """An agent that set no limit may give up on a reply that is cut off, through no fault of its own."""
        limit = _MORE_ROOM * self._limit
        cause = f"a reply was cut off at the limit of {self._limit:,} tokens that ci-eval added"
        try:
            exchange = self._meter.ask(replace(call, body=wires.with_limit(call.body, limit)))
        except ProviderError as error:
            raise ProviderError(f"{cause}, and with {limit:,} {error}") from error
        if exchange.reply.finish in (Finish.TRUNCATED, Finish.PROMPT_TOO_LONG):
            raise ProviderError(f"{cause}, and {limit:,} did not help; give the model a `max_tokens`")
        return exchange

    def _call(self, service: Service, path: str, given: dict[str, Any], request: ProxyRequest) -> ModelCall:
        api = _APIS[path]
        # A stream that is cut off loses its usage, so the reply is fetched whole and streamed from here.
        body = {
            key: value for key, value in given.items() if value is not None and key not in ("stream", "stream_options")
        }
        if service.model and not body.get("model"):
            body["model"] = service.model
        if api.wire is wires.RESPONSES:
            body = self._stored.written_out(body)
        field, fallbacks = api.limit_field, {}
        if path == "/chat/completions":
            field, fallbacks = (
                chat_limit_field(service.url, self._limit_field, body),
                limit_fallbacks(self._limit_field, body),
            )
        if field:
            body.setdefault(field, wires.output_limit(body) or self._limit)
        url = service.messages_url if api.wire is wires.ANTHROPIC else service.route(path)
        if request.query:
            url += ("&" if "?" in url else "?") + urlencode(request.query)
        stored = self._stored.reasoning_tokens(body)
        return ModelCall(url, body, api.wire, request.headers, fallbacks, stored_input=stored, query=request.query)


def _describe(path: str, model: str | None) -> ProxyResponse:
    models = [{"id": model, "object": "model", "type": "model"}] if model else []
    if path == "/models":
        return ProxyResponse(200, json.dumps({"object": "list", "data": models, "has_more": False}))
    return (
        ProxyResponse(200, json.dumps(models[0])) if model and path == f"/models/{model}" else ProxyResponse(404, "{}")
    )
