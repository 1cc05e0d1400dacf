"""A warm worker for one module. It imports the module once; all that calls it runs in forks."""

from __future__ import annotations

import ast
import gc
import importlib
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...core.channel import connect
from ...core.rpc import serve
from .harness import own_arguments, under_pytest
from .limits import in_child
from .mutants import load_mutants
from .mutmut_adapter import find_mutants
from .rerunning import rerun
from .running import run_tests
from .scoring import MutantScorer, Profile
from .search.batches import BatchGenerator
from .search.knowledge import Knowledge
from .subject import Definition, ModuleUnderTest, UnusableModule, first_line

Message = Mapping[str, Any]


class ModuleServer:
    def __init__(self) -> None:
        os.register_at_fork(after_in_child=connect().close)

    def load(self, module: str, path: str, edits: Any) -> Message:
        """`edits` are the mutants that an earlier call gave, if there was one."""
        try:
            self._subject = subject = ModuleUnderTest(module, path)
        except UnusableModule as error:
            return {"unusable": str(error)}
        if (found := edits or in_child(lambda: find_mutants(subject.name, subject.source))) is None:
            return {"unusable": "cannot be read by mutmut; leave it out"}
        self._mutants = load_mutants(subject, found)
        self.reset()
        return {**self._describe(), "edits": None if edits else found}

    @cached_property
    def _knowledge(self) -> Knowledge:
        knowledge = Knowledge(self._subject, self._mutants)
        gc.freeze()  # or each fork's first collection would copy every page
        return knowledge

    def _describe(self) -> Message:
        subject = self._subject
        lines, branches = subject.ruler.measure(subject.import_trace.arcs)
        ran = {subject.function_at(code.co_firstlineno) for code, _ in subject.import_trace.calls}
        api = self._knowledge.api
        callable_later = {function for entry in api.own for function in api.reach[entry.function]}
        named = {node.id for each in subject.definitions.values() for node in ast.walk(each) if type(node) is ast.Name}
        at_import = {name for name in ran - callable_later - named if "." not in name}
        return {
            "source": subject.source,
            "functions": [_function(name, node) for name, node in subject.definitions.items()],
            "lines": sorted(subject.ruler.lines),
            "branches": sorted(subject.ruler.branches),
            "import_lines": sorted(lines),
            "import_branches": sorted(branches | subject.ruler.excused),
            "mutants": [
                {
                    "id": m.id,
                    "function": m.function,
                    "line": m.line,
                    "diff": m.diff,
                    "at_import": m.function in at_import,
                }
                for m in self._mutants.values()
            ],
        }

    def reset(self) -> None:
        self._generator: BatchGenerator | None = None
        self._profiles: dict[str, Profile] = {}

    def existing(self) -> list[str]:
        return in_child(lambda: under_pytest(own_arguments([]), lambda items: [item.nodeid for item in items])) or []

    def generate(self, **request: Any) -> Message:
        self._generator = self._generator or BatchGenerator(self._knowledge)
        return self._generator.generate(request)

    def run(self, tests: list[Message]) -> list[Message]:
        if any("hypothesis" in spec.get("source", "") or "full" in spec for spec in tests):
            _preload_hypothesis()
        runs = run_tests(self._subject, tests)
        for spec, run in zip(tests, runs, strict=True):
            if run["status"] == "passed":
                self._profiles[spec["key"]] = Profile(run["reach"], run["seconds"], set())
        return [{name: run[name] for name in run.keys() - {"reach", "seconds"}} for run in runs]

    def kills(self, tests: list[Message], mutants: list[str], every: bool, exhaustive: bool) -> Message:
        self.run([spec for spec in tests if spec["key"] not in self._profiles])
        scorer = MutantScorer(self._subject, self._profiles, every=every, exhaustive=exhaustive)
        return scorer.kills(tests, [self._mutants[name] for name in mutants])

    def rerun(self, files: dict[str, str], seed: int) -> dict[str, bool]:
        return rerun(files, self._subject.import_root, seed)


def _function(name: str, node: Definition) -> Message:
    every = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    parameters = [each for each in every if each.arg not in ("self", "cls")]
    return {
        "name": name,
        "first_line": first_line(node),
        "last_line": node.end_lineno,
        "parameters": len(parameters),
        "typed": all(each.annotation for each in parameters),
        "has_examples": ">>>" in (ast.get_docstring(node) or ""),
    }


def _preload_hypothesis() -> None:
    importlib.import_module("hypothesis.strategies")
    from hypothesis import HealthCheck, settings

    settings.register_profile("candidates", database=None, deadline=None, suppress_health_check=list(HealthCheck))
    settings.load_profile("candidates")


def main() -> None:
    serve(ModuleServer)
