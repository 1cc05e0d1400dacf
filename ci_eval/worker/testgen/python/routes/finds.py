"""The steps that reached something new, kept until it is time to make tests of the best of them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from ..search.goals import Goals
from .client_setups import ClientSetup
from .episodes import EpisodeRunner
from .route_test_builder import RouteTestBuilder
from .steps import Step

# Confirming the tests starts the session, and runs each of them, so many times.
_CONFIRMING_RUNS = 3
# Of the time that is left: what goes to requests before tests are made, and the most that is kept for slow starts.
_EXPLORING_SHARE, _STARTING_SHARE = 0.35, 0.25


class Finds:
    """A request is cheap, and a test costs its fixtures many times over. So under a clock, many finds compete."""

    def __init__(self, builder: RouteTestBuilder, runner: EpisodeRunner, goals: Goals, deadline: float | None) -> None:
        self.blocks: set[int] = set()  # that those which are waiting reach
        self._builder, self._runner, self._goals, self._deadline = builder, runner, goals, deadline
        self._waiting: list[tuple[ClientSetup, list[Step], set[int]]] = []
        self._crashes: list[tuple[ClientSetup, list[Step], str]] = []
        self._started = self._last_written = time.monotonic()

    def add(self, setup: ClientSetup, steps: list[Step], blocks: set[int]) -> None:
        self._waiting.append((setup, steps, blocks))

    def add_crash(self, setup: ClientSetup, steps: list[Step], trace: str) -> None:
        self._crashes.append((setup, steps, trace))

    def is_late(self) -> bool:
        return self._seconds_left() <= 0

    def are_due(self) -> bool:
        spent = time.monotonic() - self._last_written
        return self._deadline is None or spent > _EXPLORING_SHARE * (spent + self._seconds_left())

    def write_tests(self) -> Iterator[dict[str, Any]]:
        """The suspected bugs, and then the finds that add most."""
        while self._crashes and not self.is_late():
            yield from filter(None, [self._builder.suspect_of(*self._crashes.pop(0))])
        while self._waiting and not self.is_late():
            self._waiting.sort(key=lambda find: (len(find[2] & self._goals.blocks), -len(find[1])))
            setup, steps, blocks = self._waiting.pop()
            if wanted := blocks & self._goals.blocks:
                yield from filter(None, [self._builder.test_of(setup, steps, wanted)])
        self.blocks.clear()
        self._last_written = time.monotonic()

    def _seconds_left(self) -> float:
        if self._deadline is None:
            return float("inf")
        starts = min(_CONFIRMING_RUNS * self._runner.start_seconds, _STARTING_SHARE * (self._deadline - self._started))
        return self._deadline - time.monotonic() - starts - _CONFIRMING_RUNS * self._builder.test_seconds
