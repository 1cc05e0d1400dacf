"""What the Responses API keeps of one case. It bills whatever a request refers to, so that is sent where it counts."""

from __future__ import annotations

from typing import Any

from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.wires import Body, Unmeterable, output_limit
from ci_eval.models.pricing.usage import read_usage


class StoredResponses:
    def __init__(self) -> None:
        self._conversations: dict[str, list[Any]] = {}  # by the id of the response that ends each
        self._items: dict[str, tuple[Any, int]] = {}  # by id, each with the output tokens of its response

    def add(self, request: Body, exchange: Exchange) -> None:
        output, usage = _listed(exchange.body.get("output")), read_usage(exchange.body)
        if "id" in exchange.body:
            self._conversations[str(exchange.body["id"])] = [*_listed(request.get("input")), *output]
        made = usage.output if usage else output_limit(request) or 0
        self._items |= {str(item["id"]): (item, made) for item in output if "id" in item}

    def written_out(self, request: Body) -> dict[str, Any]:
        """A reference to anything else stays, and is refused."""
        body = dict(request)
        if (earlier := self._conversations.get(str(body.get("previous_response_id")))) is not None:
            del body["previous_response_id"]
            body["input"] = [*earlier, *_listed(body.get("input"))]
        if isinstance(body.get("input"), list):
            body["input"] = list(map(self._resolved, body["input"]))
        return body

    def reasoning_tokens(self, request: Body) -> int:
        """The most that its items of reasoning stand for. Unless it is encrypted, the provider alone has their text."""
        tokens = 0
        for item in _listed(request.get("input")):
            if isinstance(item, dict) and item.get("type") == "reasoning" and not item.get("encrypted_content"):
                if str(item.get("id")) in self._items:
                    tokens += self._items[str(item["id"])][1]
                elif item.get("id") and not item.get("content"):
                    raise Unmeterable("a `reasoning` item is not of this case's own replies; send `encrypted_content`")
        return tokens

    def _resolved(self, item: Any) -> Any:
        if isinstance(item, dict) and item.get("type") in ("item_reference", None) and item.keys() <= {"type", "id"}:
            return self._items.get(str(item.get("id")), (item,))[0]
        return item


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [{"role": "user", "content": given}] if given else []
