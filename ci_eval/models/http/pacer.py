"""When each call to one server may start: slower under a rate limit, one at a time in an outage, or not at all."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ci_eval.budget import Budget
from ci_eval.errors import ProviderError
from ci_eval.models.http.failures import Failure, Retry

FIRST_BACKOFF_SECONDS = 0.5
OUTAGE_SECONDS = 60.0
LONGEST_ASKED_WAIT_SECONDS = 120
# A refusal under a rate limit is free, while an error is charged, so errors are tried again less often.
_LIMIT_DOUBLINGS, _OUTAGE_DOUBLINGS = 3, 4
_ERRORS_OF_AN_OUTAGE = 3  # attempts in a row
_LOST_CALLS = 8  # in a row, after which the rest fail at once
_TRIAL_SECONDS = 20
_POLL_SECONDS = 0.1


@dataclass
class Attempts:
    """The failures of one call."""

    count: int = 0
    own: int = 0  # those that the server's state does not explain
    first: float = math.inf
    last: float = math.inf


class Pacer:
    def __init__(self, concurrency: int, retries: int, budget: Budget, waiting: Callable[[str, float], None]) -> None:
        self._retries, self._budget, self._waiting = retries, budget, waiting
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._window = _Window(concurrency)
        self._in_flight = 0
        self._asked_until = 0.0  # by the server
        self._backoff_until = 0.0  # our own guess, which any success ends
        self._last_success = self._last_failure = -math.inf
        # Since the last success.
        self._failing_since = math.inf
        self._errors = self._holds = self._lost_calls = 0
        self._refusal: ProviderError | None = None
        self._refused_until = 0.0

    def check(self) -> None:
        """Raise the last error while the server is being left alone."""
        if (error := self._refusal) and time.monotonic() < self._refused_until:
            raise ProviderError(str(error), lasting=error.lasting)

    @property
    def has_stopped(self) -> bool:
        return self._refused_until == math.inf

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for a place for one attempt. Places go in the order of arrival."""
        with self._changed:
            self._queue.append(ticket := object())
            try:
                while True:
                    self._budget.check()
                    self.check()
                    held = max(self._asked_until, self._backoff_until) - time.monotonic()
                    places = 1 if self._errors >= _ERRORS_OF_AN_OUTAGE and self._retries else self._window.size
                    if held <= 0 and self._queue[0] is ticket and self._in_flight < places:
                        break
                    self._changed.wait(min(held, _POLL_SECONDS) if held > 0 else _POLL_SECONDS)
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
            if self._refusal:  # this call is the one trial
                self._refused_until = time.monotonic() + _TRIAL_SECONDS
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def succeeded(self, seconds: float) -> None:
        with self._changed:
            self._last_success, self._failing_since, self._backoff_until = time.monotonic(), math.inf, 0.0
            self._errors = self._holds = self._lost_calls = 0
            self._window.succeeded(seconds)
            if not self.has_stopped:
                self._refusal = None

    def failed(self, failure: Failure, attempts: Attempts, started: float) -> float | None:
        """During a turn. The seconds that this call waits before it asks for another, or None if it is lost."""
        with self._changed:
            now = time.monotonic()
            others_succeed = self._last_success > min(attempts.last, started)
            attempts.count += 1
            attempts.own += failure.retry is Retry.COUNTED or (failure.retry is Retry.ERROR and others_succeed)
            attempts.first, attempts.last = min(attempts.first, now), now
            asks_too_much = (failure.wait or 0) > LONGEST_ASKED_WAIT_SECONDS
            if not self._retries or failure.retry is Retry.NEVER or asks_too_much or attempts.own > self._retries:
                return None
            if failure.retry is Retry.COUNTED:
                return failure.wait or _backoff(attempts.count - 1, _OUTAGE_DOUBLINGS)
            if now - self._last_failure > LONGEST_ASKED_WAIT_SECONDS + OUTAGE_SECONDS:
                self._failing_since = now  # nothing was sent meanwhile, so this trouble is new
            self._failing_since, self._last_failure = min(self._failing_since, now), now
            if failure.retry is Retry.LIMIT:
                # One asked wait may itself be a minute long.
                if started - self._failing_since >= OUTAGE_SECONDS and self._holds > 1:
                    return None
                self._window.refused(self._in_flight - 1, failure.wait)
                self._hold("rate limit", failure.wait, _LIMIT_DOUBLINGS, started)
                return 0.0
            self._errors += 1
            if started - min(self._failing_since, attempts.first) >= OUTAGE_SECONDS:
                return None
            if failure.wait or self._errors >= _ERRORS_OF_AN_OUTAGE:
                self._hold("outage", failure.wait, _OUTAGE_DOUBLINGS, started)
                return 0.0
            return _backoff(attempts.count - 1, _OUTAGE_DOUBLINGS)

    def lost(self, error: ProviderError, *, for_seconds: float | None = None) -> None:
        """A call ended in this error. `for_seconds` is how long no other can fare better, if that is known."""
        with self._changed:
            self._lost_calls += 1
            if not self.has_stopped and (for_seconds or self._lost_calls >= _LOST_CALLS):
                self._refusal, self._refused_until = error, time.monotonic() + (for_seconds or _TRIAL_SECONDS)
                self._changed.notify_all()

    def _hold(self, cause: str, asked: float | None, doublings: int, started: float) -> None:
        """Hold every call back, since a limit is the account's and an outage the server's."""
        now = time.monotonic()
        # Calls that were in flight together are refused together, which is one piece of news.
        if started >= max(self._asked_until, self._backoff_until):
            # A server that keeps asking for tiny waits gets ours as well.
            if not asked or self._holds > 1:
                self._backoff_until = now + _backoff(self._holds, doublings)
            self._holds += 1
        if asked:
            self._asked_until = max(self._asked_until, now + asked)
        self._waiting(cause, max(0.0, self._asked_until - now, self._backoff_until - now))


class _Window:
    """How many calls may be in flight: as many as the server took when it last refused one, and slowly more."""

    def __init__(self, most: int) -> None:
        self.size = self._most = most
        self._successes = 0
        self._has_just_grown = False
        self._patience = 1
        self._latency = 0.0

    def succeeded(self, seconds: float) -> None:
        self._latency = seconds
        self._successes += 1
        if self._successes >= self.size * self._patience and self.size < self._most:
            self.size, self._successes, self._has_just_grown = self.size + 1, 0, True

    def refused(self, taken: int, wait: float | None) -> None:
        # A refusal each time that the window grows shows a limit on calls in flight, which seldom moves.
        is_at_ceiling = self._has_just_grown and self._successes < self.size and taken > 0
        # A wait that is shorter than a call sets the pace by itself, and then calls have to overlap to keep it.
        overlaps = bool(wait and wait < self._latency)
        self._patience = self._patience * 4 if is_at_ceiling and not overlaps else 1
        self.size, self._successes, self._has_just_grown = min(self.size, max(1, taken + overlaps)), 0, False


def _backoff(earlier: int, doublings: int) -> float:
    return FIRST_BACKOFF_SECONDS * 2.0 ** min(earlier, doublings)
