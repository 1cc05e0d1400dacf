"""Runs each batch of the search in a fork, and keeps what it learned."""

from __future__ import annotations

import gc
import importlib
import mmap
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..limits import in_child
from .properties import find_properties
from .scenario_runner import ScenarioRunner
from .search_loop import SearchLoop
from .search_memory import SearchMemory
from .static_analysis import StaticAnalysis

_RETRIES = 3
# In a larger module most mutants are not reached for a long time, if ever.
_MAX_COMPILED_AHEAD = 800


class BatchGenerator:
    def __init__(self, analysis: StaticAnalysis) -> None:
        self._analysis = analysis
        self._memory = SearchMemory()
        self._compiled: set[str] = set()

    def generate(self, request: Mapping[str, Any]) -> dict[str, Any]:
        for name in request["mutants"] if len(request["mutants"]) <= _MAX_COMPILED_AHEAD else ():
            self._analysis.mutants[name].compile()  # here, where it is kept
            self._compiled.add(name)
        with mmap.mmap(-1, 512) as marker, tempfile.TemporaryDirectory() as folder:
            for _ in range(_RETRIES):
                if result := in_child(lambda: self._search(request, marker, tempfile.mkdtemp(dir=folder))):
                    memory, compiled, batch = result
                    self._memory = replace(memory, corpus=self._memory.corpus + memory.corpus)
                    for name, code in compiled.items():
                        self._analysis.mutants[name].adopt(code)
                        self._compiled.add(name)
                    self._preload(batch.pop("imported"))
                    return batch
                if not any(marker[:]):
                    raise RuntimeError("the search died before it ran any of the project's code")
                self._memory.banned.add(marker[:].decode(errors="replace").strip())
        return {"tests": [], "executions": request["effort"], "is_lost": True}

    def _preload(self, modules: list[str]) -> None:
        """The libraries that a package imports late, or each fork would import them again."""
        subject = self._analysis.api.subject
        own = {top.__name__ for top in subject.tops}
        for name in modules:
            if name.partition(".")[0] not in own:
                with suppress(Exception):
                    importlib.import_module(name)

    def _search(
        self, request: Mapping[str, Any], marker: mmap.mmap, folder: str
    ) -> tuple[SearchMemory, dict[str, bytes], dict[str, Any]]:
        """The memory, with only what is new of its corpus; the mutants that are worth keeping compiled; the batch."""
        gc.freeze()
        analysis, memory, known = self._analysis, self._memory, len(self._memory.corpus)
        imported = set(sys.modules)
        runner = ScenarioRunner(analysis, marker, folder)
        search = SearchLoop(analysis, memory, runner, request)
        runner.waits = memory.waits
        if request["kind"] == "property":
            entries = [entry for entry in analysis.api.own if entry.key in analysis.public_api.promised]
            tests = find_properties(search.generator, memory, runner, request, search.is_late, entries)
        else:
            search.run()
            tests = search.tests
        settled = self._compiled.union(*(test.get("kills", ()) for test in tests))
        codes = {name: analysis.mutants[name].export() for name in request["mutants"] if name not in settled}
        compiled = {name: code for name, code in codes.items() if code}
        late = [name for name in sys.modules if name not in imported]
        batch = {"tests": tests, "executions": runner.executions, "imported": late}
        return replace(memory, corpus=memory.corpus[known:]), compiled, batch
