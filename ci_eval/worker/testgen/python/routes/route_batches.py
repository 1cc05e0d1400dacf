"""Runs each batch of requests in a fork, under one pytest session, and keeps what it learned."""

from __future__ import annotations

import random
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

import pytest

from ..harness import project_arguments, under_pytest
from ..limits import in_child
from ..search.goals import Goals
from ..search.search_memory import SearchMemory
from ..search.static_analysis import StaticAnalysis
from ..session_fixtures import SharedSessionFixtures
from .client_setups import find_setups, read_test_modules
from .episodes import EpisodeRunner, write_probes
from .route_memory import RouteMemory
from .route_search import RouteSearch


class RouteBatches:
    def __init__(self, analysis: StaticAnalysis, start_services: Callable[[], None], *, reads_tests: bool) -> None:
        self._analysis, self._start_services, self._reads_tests = analysis, start_services, reads_tests
        self._test_modules = read_test_modules(analysis.api.subject)
        self.setups = find_setups(analysis.api.subject, self._test_modules)
        self.reset()

    def reset(self) -> None:
        self._memory = RouteMemory(), SearchMemory()

    def generate(self, request: Mapping[str, Any]) -> dict[str, Any]:
        deadline = request["seconds"] and time.monotonic() + request["seconds"]
        with tempfile.TemporaryDirectory() as folder:
            result = in_child(lambda: self._in_session(folder, {**request, "reads_tests": self._reads_tests}, deadline))
        if not result:
            return {"tests": [], "executions": 0, "is_lost": True}
        self._memory, batch = result
        return batch

    def _in_session(
        self, folder: str, request: Mapping[str, Any], deadline: float | None
    ) -> tuple[tuple[RouteMemory, SearchMemory], dict[str, Any]]:
        analysis, subject = self._analysis, self._analysis.api.subject

        def search(items: list[pytest.Item]) -> dict[str, Any]:
            subject.find_live_functions()
            analysis.blocks.install()
            subject.guard.allows_sleep = False
            subject.guard.watch_unaudited_calls()
            goals = Goals(analysis, self._memory[1], request, random.Random(request["seed"]))
            runner = EpisodeRunner(subject, self.setups, items)
            found = RouteSearch(analysis, self._memory[0], runner, goals, self._test_modules, request, deadline)
            found.run()
            return {"tests": found.tests, "executions": found.executions, "why_no_client": found.why_no_client}

        self._start_services()
        write_probes(self.setups, folder)
        return self._memory, under_pytest(project_arguments(folder), search, plugins=[SharedSessionFixtures()])
