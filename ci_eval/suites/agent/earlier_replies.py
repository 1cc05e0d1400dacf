"""After a commit, a trial runs again, and gets its earlier replies for as long as the agent sees nothing new.

Few requests repeat byte for byte, since tools print times. What is listed here differs between any two trials.
"""

from __future__ import annotations

import json
import re
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ci_eval.cache import Cache, digest
from ci_eval.config.tree import File
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.sample_id import SampleId

_SPAN = r"\d+(?:\.\d+)? ?m?s\b"
_START_COMMIT = re.compile(r"\b[0-9a-f]{7,40}(?= (?:\(HEAD -> main\) )?Start\b|\\?n?\s?Author: ci-eval )")
_INCIDENTAL = re.compile(
    "|".join(
        (
            _START_COMMIT.pattern,
            rf"\b(?:passed|failed|skipped|deselected|errors?|warnings?|tests?|tests ran|collected) in {_SPAN}",
            rf"\b(?:finished in|Time:|Duration|Time elapsed:|Total time:) +{_SPAN}",
            r"\bStart at +\d\d:\d\d:\d\d",
            r"\bWall time: [\d.]+ seconds|\bChunk ID: [0-9a-f]{6}\b",  # codex adds these to a command's output
            r"(?<=\d )[A-Z][a-z]{2} [ \d]\d \d\d:\d\d(?= \S)",  # as `ls -l` gives a file's time
            r" at 0x[0-9a-f]{8,16}>",
            r"(?:Today's date(?: is|:) |<current_date>)\d{4}-\d\d-\d\d",
        )
    )
)


def incidental_texts(files: Iterable[File]) -> frozenset[str]:
    """What only looks incidental, as it stands in a file and so may be a commit's doing."""
    return frozenset(text for file in files for text in _INCIDENTAL.findall(file.data.decode(errors="replace")))


class EarlierReplies:
    """For one trial. `trial` stands for all that it depends on but the repository, so no two subjects share a reply."""

    def __init__(self, upstream: Upstream, cache: Cache, trial: str, in_files: frozenset[str]) -> None:
        self._upstream, self._cache, self._trial, self._in_files = upstream, cache, trial, in_files
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def exchange(self, call: ModelCall, sample: SampleId) -> Exchange:
        request = replace(call, body=self._masked(call.body)).key(replace(sample, position=""))
        with self._lock:
            self._asked[request] += 1
            key = digest(self._trial, request, self._asked[request])
        earlier = None if self._upstream.is_stored(call, sample) else self._cache.get("earlier-reply", key)
        if earlier and (exchange := self._upstream.replay(earlier, call)):
            return exchange
        exchange = self._upstream.exchange(call, sample)
        said = json.dumps(exchange.body)
        # A command that names the workspace's commit would fail in the next workspace.
        if not any(commit[:7] in said for commit in _START_COMMIT.findall(json.dumps(call.body))):
            self._cache.put("earlier-reply", key, exchange.key)
        return exchange

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            return _INCIDENTAL.sub(lambda found: found[0] if found[0] in self._in_files else "\0", value)
        if isinstance(value, dict):
            return {key: self._masked(each) for key, each in value.items()}
        return [*map(self._masked, value)] if isinstance(value, list) else value
