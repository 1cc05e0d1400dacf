"""Progress as plain lines, for a log."""

from __future__ import annotations

import time
from collections.abc import Callable

from ci_eval.context import SECONDS_BETWEEN_COUNTS
from ci_eval.report.numbers import dollars, duration
from ci_eval.results import Spend
from ci_eval.run.request import Progress

# The first few answers may still wait for another suite's set-up.
_FEWEST_FOR_A_PACE = 10


class LineProgress(Progress):
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._started: float | None = None
        self._last_line = time.monotonic()
        self._counts: tuple[int, int, Spend] | None = None
        self._wait: tuple[str, float] | None = None  # what for, and until when

    def announce(self, message: str) -> None:
        self._write(message)

    def advance(self, done: int, total: int, spent: Spend) -> None:
        status = self.status(done, total, spent)
        if done == total or time.monotonic() - self._last_line >= SECONDS_BETWEEN_COUNTS:
            self._last_line = time.monotonic()
            self._write(status)

    def wait(self, model: str, cause: str, seconds: float) -> None:
        until = time.monotonic() + seconds
        is_due = self._wait is None or (seconds >= SECONDS_BETWEEN_COUNTS and not self._waiting())
        self._wait = f"{model}'s {cause}", until
        self.show_wait(is_due=is_due)

    def show_wait(self, *, is_due: bool) -> None:
        if is_due or time.monotonic() - self._last_line >= SECONDS_BETWEEN_COUNTS:
            self._last_line = time.monotonic()
            self._write(self.latest_status())

    def latest_status(self) -> str:
        return self.status(*self._counts) if self._counts else self._waiting() or "waiting for the model"

    def status(self, done: int, total: int, spent: Spend) -> str:
        self._counts = done, total, spent
        # Timed from the first result, as set-up says nothing about the pace of the cases.
        if self._started is None or done == 1:
            self._started = time.monotonic()
        text = f"{done:,} of {total:,} answers judged, {dollars(spent.usd)} spent"
        if _FEWEST_FOR_A_PACE <= done < total:
            text += f", about {duration(max(1, (time.monotonic() - self._started) / (done - 1) * (total - done)))} left"
        return ", ".join(filter(None, (text, self._waiting())))

    def _waiting(self) -> str:
        if self._wait is None or (left := self._wait[1] - time.monotonic()) <= 0:
            return ""
        return f"waiting {duration(left)} for {self._wait[0]}"
