"""How long a test may take, worked out from the intact run. Waiting for a free core is never counted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_TIMES_SLOWER = 10
_LEAST_CPU = 0.5
_LEAST_STALL = 1.0
_LEAST_START = 5.0
# For a test of the intact run, whose length nobody knows yet.
_UNKNOWN = 600.0


class Limits:
    """A test's name of None stands for start-up and collection."""

    def __init__(self, timings: Mapping[str, Any] | None) -> None:
        self._timings = timings

    def cpu(self, test: str | None) -> float:
        return self._allow(test, 1, _LEAST_CPU)

    def stall(self, test: str | None) -> float:
        """Seconds of sleeping and of other processes' work."""
        return self._allow(test, 0, _LEAST_STALL)

    def usual(self, test: str) -> float:
        return float(self._timings["tests"].get(test, [0, 0])[1]) if self._timings else 0.0

    def _allow(self, test: str | None, column: int, least: float) -> float:
        if self._timings is None:
            return _UNKNOWN
        if test is None:
            return _LEAST_START + _TIMES_SLOWER * float(self._timings["start"])
        usual = self._timings["tests"].get(test) or self._timings["longest"]
        # Work that is done once, such as an import, falls to another test when only some run.
        return least + _TIMES_SLOWER * float(usual[column]) + 3 * float(self._timings["shared"])
