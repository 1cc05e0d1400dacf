"""Runs each batch of the search in a fork, and keeps what it learned."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from typing import Any

from ..limits import in_child
from .engine import Search
from .knowledge import Knowledge
from .memory import Memory
from .properties import find_properties
from .trials import ScenarioRunner

_RETRIES = 3
# In a larger module most mutants are not reached for a long time, if ever.
_MAX_COMPILED_AHEAD = 800


class BatchGenerator:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._memory = Memory()

    def generate(self, request: Mapping[str, Any]) -> dict[str, Any]:
        for name in request["mutants"] if len(request["mutants"]) <= _MAX_COMPILED_AHEAD else ():
            self._knowledge.mutants[name].compile()  # here, where it is kept
        with mmap.mmap(-1, 512) as marker:
            for _ in range(_RETRIES):
                if result := in_child(lambda: self._search(request, marker)):
                    self._memory, batch = result
                    return batch
                self._memory.banned.add(marker[:].decode(errors="replace").strip())
        return {"tests": [], "executions": request["effort"]}

    def _search(self, request: Mapping[str, Any], marker: mmap.mmap) -> tuple[Memory, dict[str, Any]]:
        runner = ScenarioRunner(self._knowledge.api, self._knowledge.probes, marker)
        search = Search(self._knowledge, self._memory, runner, request)
        if request["kind"] == "property":
            tests = find_properties(search.drawer, self._memory, runner, request, search.is_late)
        else:
            search.run()
            tests = search.tests
        return self._memory, {"tests": tests, "executions": runner.executions}
