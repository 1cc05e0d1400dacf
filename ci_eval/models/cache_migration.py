"""Brings the entries of a cache of format 1 into today's format, once."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ci_eval.cache import Cache, digest
from ci_eval.models.base import Finish
from ci_eval.models.http.answers import Interrupted
from ci_eval.models.http.failures import classify
from ci_eval.models.http.wires import GENERATING

# By suite, the state of its watched files that format 1's plainly named samples are of.
_PLAIN_SAMPLES = "plain-samples"
_HAS_PLAIN_SAMPLES = digest("format 1")


def migrate(cache: Cache) -> None:
    """A workflow may restore an old cache over a new one, so this goes by the entries and not by the marker."""
    with cache.earlier_format(1) as old:
        if old is None:
            return
        for key in old.keys("exchange"):
            # The first release stored some faults of servers as answers, and the next kept a new reply beside each.
            if (kept := old.get("exchange", key)) and _is_servers_fault(kept):
                old.remove("exchange", key)
                old.rename("exchange", digest(key, "again"), key)
        for key in old.keys("first-watched"):
            cache.put(_PLAIN_SAMPLES, key, old.get("first-watched", key))
            old.remove("first-watched", key)
        cache.put(_PLAIN_SAMPLES, _HAS_PLAIN_SAMPLES, True)


def state_of_plain_samples(cache: Cache, suite: str, state: str) -> str:
    """Format 1 named no state in the samples of the first that it saw, and a key cannot be read back to rename it.

    Where it did not record which that was, the base's `state` has them. Empty if the cache never had that format.
    """
    if not cache.get(_PLAIN_SAMPLES, _HAS_PLAIN_SAMPLES):
        return ""
    return str(cache.fetch(_PLAIN_SAMPLES, digest(suite), lambda: state))


def _is_servers_fault(kept: Mapping[str, Any]) -> bool:
    """An error stays only if it would be judged today. To ask again for the others costs nothing if they were right."""
    if classify(kept["status"], {}, kept["body"], {}).finish:
        return False
    if kept["status"] >= 300 or kept["finish"] == Finish.PROMPT_TOO_LONG:
        return True
    for wire in GENERATING:
        with suppress(LookupError, TypeError, AttributeError):
            try:
                wire.read(kept["body"])
            except Interrupted:
                return True
            break
    return False
