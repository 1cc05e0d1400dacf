"""Carries the loop's requests to the worker of one Python module."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ci_eval.cache import digest
from ci_eval.testgen.python.files import lay_out, standalone
from ci_eval.testgen.python.trees import parse
from ci_eval.testgen.python.workers import ModuleWorker
from ci_eval.testgen.target import Batch, Request, Run, RunStatus, Test


class PythonSession:
    def __init__(self, worker: ModuleWorker, *, exhaustive: bool) -> None:
        self.module = worker.module
        self._worker = worker
        self._exhaustive = exhaustive
        self._cpu_before = worker.client.cpu_seconds

    @property
    def cpu_seconds(self) -> float:
        return self._worker.client.cpu_seconds - self._cpu_before

    def existing(self) -> Sequence[Test]:
        return [Test(name=node, code="", origin="existing") for node in self._worker.ask("existing", list[str])]

    def generate(self, request: Request) -> Batch:
        found = self._worker.ask(
            "generate",
            dict[str, Any],
            **{
                name: getattr(request, name)
                for name in ("kind", "seed", "size", "effort", "focus", "inputs", "seconds", "clock")
            },
            parents=[test.code for test in request.parents],
            seeds=[test.code for test in request.inspiration],
            lines=sorted(request.lines - self._worker.import_lines),
            branches=sorted(request.branches - self._worker.import_branches),
            mutants=request.mutants,
        )
        tests = (
            Test(
                name=each["name"],
                code=each["code"],
                preamble=tuple(each["preamble"]),
                kind=request.kind,
                recipe={key: each[key] for key in ("plain", "suspect") if key in each},
            )
            for each in found["tests"]
        )
        return Batch(tests=tuple(tests), executions=found["executions"])

    def run(self, tests: Sequence[Test]) -> Sequence[Run]:
        results = self._worker.ask("run", list[dict[str, Any]], tests=list(map(_spec, tests)))
        return [self._run(*pair) for pair in zip(tests, results, strict=True)]

    def kills(self, tests: Sequence[Test], mutants: Sequence[str], *, every: bool = False) -> Sequence[frozenset[str]]:
        specs = list(map(_spec, tests))
        answer = self._worker.ask(
            "kills", dict[str, list[str]], tests=specs, mutants=list(mutants), every=every, exhaustive=self._exhaustive
        )
        return [frozenset(answer[spec["key"]]) for spec in specs]

    def rerun(self, tests: Sequence[Test], times: int, seed: int) -> Sequence[Sequence[bool]]:
        files, names = lay_out(self.module, tests)
        turns = [
            self._worker.ask("rerun", dict[str, bool], files=files, seed=seed * times + turn) for turn in range(times)
        ]
        return [[turn.get(name, False) for turn in turns] for name in names]

    def _run(self, test: Test, result: dict[str, Any]) -> Run:
        if result["status"] != "passed":
            return Run(
                status=RunStatus(result["status"]),
                error=result["error"],
                trace=result.get("trace", ""),
                repaired=replace(test, code=result["repaired"]) if result.get("repaired") else None,
            )
        return Run(
            status=RunStatus.PASSED,
            lines=self._worker.import_lines.union(result["lines"]),
            branches=self._worker.import_branches.union(map(tuple, result["branches"])),
            paths=frozenset(map(tuple, result["paths"])),
        )


def _spec(test: Test) -> dict[str, Any]:
    if test.origin == "existing":
        return {"key": test.name, "node": test.name, "searched": False, "direct": False}
    recipe, source = test.recipe or {}, standalone(test)
    searched = test.origin == "search"
    spec = {"key": digest(source, searched), "name": test.name, "source": source, "searched": searched}
    spec |= {"direct": searched or _needs_no_pytest(test), "suspect": recipe.get("suspect")}
    return spec | {"source": recipe["plain"], "full": source} if "plain" in recipe else spec


def _needs_no_pytest(test: Test) -> bool:
    tree = parse(test.code)
    node = tree.body[0] if tree and tree.body else None
    if not isinstance(node, ast.FunctionDef) or any("autouse" in each for each in test.preamble):
        return False
    if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
        return False
    if any("pytest" in ast.unparse(each) or "patch" in ast.unparse(each) for each in node.decorator_list):
        return False
    calls = [each for each in node.decorator_list if isinstance(each, ast.Call) and "given" in ast.unparse(each.func)]
    return len(node.args.args) == sum(len(each.args) + len(each.keywords) for each in calls)
