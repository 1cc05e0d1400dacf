"""How long a test may take, worked out from the intact run. Waiting for a free core is never counted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# A short test is timed less exactly, and costs little to wait for.
_TIMES_SLOWER = 4
_TIMES_SLOWER_IF_SHORT = 10
_SHORT = 0.3
_LEAST_CPU = 0.5
_LEAST_STALL = 1.0
_LEAST_START = 5.0
# For a test of the intact run, whose length nobody knows yet.
_UNKNOWN = 600.0


class TimeLimits:
    """A test's name of None stands for start-up and collection."""

    def __init__(self, timings: Mapping[str, Any] | None) -> None:
        self.timings = timings

    def cpu(self, test: str | None) -> float:
        return self._allow(test, 1, _LEAST_CPU)

    def stall(self, test: str | None) -> float:
        """Seconds of sleeping and of other processes' work."""
        return self._allow(test, 0, _LEAST_STALL)

    def _allow(self, test: str | None, column: int, least: float) -> float:
        if self.timings is None:
            return _UNKNOWN
        if test is None:
            return _LEAST_START + _TIMES_SLOWER_IF_SHORT * float(self.timings["start"])
        usual = float((self.timings["tests"].get(test) or self.timings["longest"])[column])
        own = _TIMES_SLOWER_IF_SHORT * min(usual, _SHORT) + _TIMES_SLOWER * max(usual - _SHORT, 0)
        # Work that is done once, such as an import, falls to another test when only some run.
        return least + own + 3 * float(self.timings["shared"])
