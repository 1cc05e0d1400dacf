"""The OpenAI API as a `command` program sees it through the metering proxy."""

from __future__ import annotations

import json
from typing import Any

from ci_eval.models.http import wires
from ci_eval.models.http.service import Service
from ci_eval.models.metering.proxy import CallMeter, ProxyResponse
from ci_eval.models.providers.openai import LimitField, chat_limit_field

_WIRES = {
    "/chat/completions": wires.OPENAI,
    "/completions": wires.OPENAI,
    "/responses": wires.RESPONSES,
    "/embeddings": wires.EMBEDDINGS,
}


def route(
    service: Service | None,
    limit: int,
    field: LimitField | None,
    meter: CallMeter,
    path: str,
    body: dict[str, Any] | None,
) -> ProxyResponse:
    path = path.removeprefix("/v1")
    if service is None:
        raise wires.Unmeterable("the program's entry names no server; give it `base_url` and `api_key_env`")
    if body is None:
        models = [{"id": service.model, "object": "model"}] if service.model else []
        return (
            ProxyResponse(200, json.dumps({"object": "list", "data": models}))
            if path == "/models"
            else ProxyResponse(404, "{}")
        )
    if path not in _WIRES:
        raise wires.Unmeterable(f"{path!r:.80} cannot be metered; use one of {', '.join(_WIRES)}")
    # A stream that is cut off loses its usage, so the reply is fetched whole and streamed from here.
    streams = body.get("stream")
    if streams and path == "/responses":
        raise wires.Unmeterable("the Responses API cannot be streamed here; leave `stream` out")
    body = {key: value for key, value in body.items() if value is not None and key not in ("stream", "stream_options")}
    if service.model and not body.get("model"):
        body["model"] = service.model
    if path != "/embeddings":
        name = {"/completions": "max_tokens", "/responses": "max_output_tokens"}.get(path)
        body.setdefault(name or chat_limit_field(service.url, field, body), wires.output_limit(body) or limit)
    exchange = meter.ask(service.route(path), body, _WIRES[path])
    if streams and exchange.status == 200 and "choices" in exchange.body:
        return ProxyResponse(200, _as_events(exchange.body), "text/event-stream")
    return ProxyResponse(exchange.status, json.dumps(exchange.body))


def _as_events(reply: dict[str, Any]) -> str:
    choices = [dict(choice) for choice in reply["choices"]]
    chunk = reply | {"choices": choices}
    for choice in choices:
        if "message" in choice:
            chunk["object"] = "chat.completion.chunk"
            choice["delta"] = delta = dict(choice.pop("message"))
            if delta.get("tool_calls"):
                delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta["tool_calls"])]
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
