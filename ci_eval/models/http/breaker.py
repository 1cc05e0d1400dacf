"""Stops calling a server that is down, so that thousands of cases do not each wait out their retries."""

from __future__ import annotations

import math
import threading
import time

from ci_eval.errors import ProviderError

_FAILURES = 4  # calls in a row, during none of which another succeeded
_REST_SECONDS = 20


class Breaker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._error: ProviderError | None = None
        self._closed_until = 0.0
        self._last_success = -math.inf
        self._failures = 0

    @property
    def gave_up(self) -> bool:
        return self._closed_until == math.inf

    def admit(self) -> None:
        """Raise the last error unless a call may start. After each rest, one may."""
        with self._lock:
            self.check()
            if self._error:
                self._closed_until = time.monotonic() + _REST_SECONDS

    def check(self) -> None:
        if (error := self._error) and time.monotonic() < self._closed_until:
            raise ProviderError(str(error), lasting=error.lasting)

    def succeeded(self) -> None:
        with self._lock:
            self._last_success, self._failures = time.monotonic(), 0
            if not self.gave_up:
                self._error = None

    def failed(self, error: ProviderError, started: float, *, rest: float | None = None) -> None:
        """`rest` is how long no call can fare better, if that is known."""
        with self._lock:
            self._failures += started > self._last_success
            if not self.gave_up and (rest or self._failures >= _FAILURES):
                self._error, self._closed_until = error, time.monotonic() + (rest or _REST_SECONDS)
