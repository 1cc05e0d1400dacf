"""One request to a model's server: what it holds, the most that it can use, and its key in the cache."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ci_eval.cache import digest, unordered_digest
from ci_eval.models.http.wires import Body, Wire, key_orders, worst_usage
from ci_eval.models.pricing.usage import Usage
from ci_eval.models.sample_id import SampleId

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _without_drawn_id(item: Any) -> Any:
    return item | {"id": None} if isinstance(item, dict) and _UUID.search(str(item.get("id"))) else item


@dataclass(frozen=True)
class ModelCall:
    url: str
    body: Body
    wire: Wire
    headers: Mapping[str, str] = field(default_factory=dict)
    # Fields that ci-eval chose and the user did not. If the server refuses one, it takes this name, or with None is
    # left out. The reply is kept under the request as first written, with these.
    fallbacks: Mapping[str, str | None] = field(default_factory=dict)

    # A bound on its input in tokens, where a tighter one is known than its size gives.
    most_input: int | None = None
    stored_input: int = 0  # tokens that it refers to, and that the provider holds
    query: Mapping[str, str] = field(default_factory=dict)  # what a program added to `url`
    is_from_job: bool = False

    def worst_usage(self) -> Usage:
        bound = worst_usage(self.body, self.wire)
        most = min(bound.input + self.stored_input, math.inf if self.most_input is None else self.most_input)
        written = int(most) * bool(bound.cache_write)
        return replace(bound, input=int(most), cache_write=written, cache_write_1h=written)

    @property
    def _lasting_body(self) -> Body:
        """Without the ids that codex and claude-code draw for each session, which no model reads."""
        body = dict(self.body)
        if _UUID.search(json.dumps(body.get("client_metadata"))):
            body = {key: value for key, value in body.items() if key not in ("client_metadata", "prompt_cache_key")}
            if isinstance(body.get("input"), list):
                body["input"] = list(map(_without_drawn_id, body["input"]))
        user = str(body["metadata"].get("user_id")) if isinstance(body.get("metadata"), dict) else ""
        if "session_id" in user and _UUID.search(user):
            body["metadata"] = body["metadata"] | {"user_id": None}
        return body

    def key(self, sample: SampleId) -> str:
        order = list(key_orders(self._lasting_body))
        return digest(self.unordered_key(sample), order) if order else self.unordered_key(sample)

    def unordered_key(self, sample: SampleId) -> str:
        return unordered_digest(
            self.url, self._lasting_body, sample.name, *([dict(self.headers)] if self.headers else [])
        )
