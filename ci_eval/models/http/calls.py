"""One request to a model's server: what it holds, the most that it can use, and its key in the cache."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ci_eval.cache import digest, unordered_digest
from ci_eval.models.http.wires import Body, Wire, key_orders, worst_usage
from ci_eval.models.pricing.usage import Usage
from ci_eval.models.sample_id import SampleId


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

    def key(self, sample: SampleId) -> str:
        order = list(key_orders(self.body))
        return digest(self.unordered_key(sample), order) if order else self.unordered_key(sample)

    def unordered_key(self, sample: SampleId) -> str:
        return unordered_digest(self.url, self.body, sample.name, *([dict(self.headers)] if self.headers else []))
