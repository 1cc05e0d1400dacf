"""Progress as plain lines, for a log."""

from __future__ import annotations

import time
from collections.abc import Callable

from ci_eval.report.numbers import dollars, duration
from ci_eval.results import Spend
from ci_eval.run.request import Progress

_SECONDS_BETWEEN_LINES = 10


class LineProgress(Progress):
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._started: float | None = None
        self._last_line = time.monotonic()

    def announce(self, message: str) -> None:
        self._write(message)

    def advance(self, done: int, total: int, spent: Spend) -> None:
        status = self.status(done, total, spent)
        if done == total or time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._write(status)

    def status(self, done: int, total: int, spent: Spend) -> str:
        # Timed from the first result, as set-up says nothing about the pace of the cases.
        if self._started is None or done == 1:
            self._started = time.monotonic()
        text = f"{done:,} of {total:,} answers judged, {dollars(spent.usd)} spent"
        if 1 < done < total:
            text += f", about {duration(max(1, (time.monotonic() - self._started) / (done - 1) * (total - done)))} left"
        return text
