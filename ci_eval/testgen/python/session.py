"""Carries the loop's requests to the worker of one Python module or package."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ci_eval.cache import digest
from ci_eval.errors import SetupError
from ci_eval.languages.layout import is_under
from ci_eval.testgen.python.files import lay_out, standalone
from ci_eval.testgen.python.trees import applies_itself, parse
from ci_eval.testgen.python.workers import ModuleWorker
from ci_eval.testgen.target import PROCESS_DIED, Batch, OwnTests, Request, Run, RunStatus, Test
from ci_eval.toolchains.advice import likely_fix
from ci_eval.toolchains.base import Project

TEST_FUNCTION = re.compile(rb"(?m)^\s*(?:async )?def test")


class PythonSession:
    def __init__(self, worker: ModuleWorker, project: Project, guessed: Sequence[str], *, exhaustive: bool) -> None:
        """`guessed` are the variables that come from the project's Compose file or workflow."""
        self._project = project
        self._guessed = list(guessed)
        self.module = worker.module
        self._worker = worker
        self._exhaustive = exhaustive
        self._imported: dict[frozenset[str], tuple[frozenset[int], frozenset[tuple[int, int]]]] = {}
        self._cpu_before = worker.client.cpu_seconds

    @property
    def cpu_seconds(self) -> float:
        return self._worker.client.cpu_seconds - self._cpu_before

    def existing(self) -> OwnTests:
        found = self._worker.ask("existing", dict[str, Any])
        if problem := found["problem"]:
            message = f"pytest cannot start the tests of {self._project.name} ({problem:.400}); {likely_fix(problem)}"
            raise SetupError(message, found.get("log", ""))
        unloaded = found["unloaded"]
        lost = [data for path, data in self._project.contents.items() if any(is_under(path, each) for each in unloaded)]
        return OwnTests(
            tests=tuple(Test(name=name, code="", origin="existing") for name in found["names"]),
            unloaded=max(len(unloaded), sum(len(TEST_FUNCTION.findall(data)) for data in lost)),
            run_on_load=frozenset(found["run_on_load"]),
            error=next((f"{path}: {error}" for path, error in unloaded.items()), ""),
        )

    def generate(self, request: Request) -> Batch:
        lines, branches = self._import_of(frozenset(self._worker.imports))
        found = self._worker.ask(
            "generate",
            dict[str, Any],
            **{
                name: getattr(request, name)
                for name in ("kind", "seed", "size", "effort", "focus", "inputs", "draws_blindly", "seconds", "clock")
            },
            is_brief=request.is_brief,
            parents=[test.code for test in request.parents],
            seeds=[test.code for test in request.inspiration],
            lines=sorted(request.lines - lines),
            branches=sorted(request.branches - branches),
            mutants=request.mutants,
        )
        tests = (
            Test(
                name=each["name"],
                code=each["code"],
                preamble=tuple(each["preamble"]),
                kind=request.kind,
                function=each.get("function", ""),
                needs_one_file=each.get("needs_one_file", False),
                kills=frozenset(each.get("kills", ())),
                recipe={key: each[key] for key in ("plain", "suspect", "behaviour", "case") if key in each},
            )
            for each in found["tests"]
        )
        fault = PROCESS_DIED if found.get("is_lost") else ""
        if cause := found.get("why_no_client"):
            fault = f"no test client works ({cause}); fix that, or give your tests a `client` fixture"
        return Batch(tests=tuple(tests), executions=found["executions"], fault=fault)

    def run(self, tests: Sequence[Test]) -> Sequence[Run]:
        results = self._worker.ask("run", list[dict[str, Any]], tests=list(map(_spec, tests)))
        return [self._run(*pair) for pair in zip(tests, results, strict=True)]

    def kills(self, tests: Sequence[Test], mutants: Sequence[str], *, every: bool = False) -> Sequence[frozenset[str]]:
        # A test of routes is too slow to try on all that it reaches, so it has the kills that the search saw.
        specs = [_spec(test) for test in tests if not test.is_of_routes]
        answer = self._worker.ask(
            "kills", dict[str, list[str]], tests=specs, mutants=list(mutants), every=every, exhaustive=self._exhaustive
        )
        kills = (frozenset(answer[spec["key"]]) for spec in specs)
        return [test.kills.intersection(mutants) if test.is_of_routes else next(kills) for test in tests]

    def rerun(self, tests: Sequence[Test], times: int, seed: int) -> Sequence[Sequence[bool]]:
        files, names = lay_out(self.module, tests)
        fixed, of_routes = list(self._project.options.variables), tests[0].is_of_routes
        ask = partial(self._worker.ask, "rerun", dict[str, bool], files=files, fixed=fixed, of_routes=of_routes)
        turns = [ask(seed=seed * times, unset=self._guessed)]
        # A developer's machine has them only if the project needs them, and then most tests fail without.
        if self._guessed and 2 * sum(turns[0].values()) < len(names):
            turns, self._guessed = [], []
        turns += [ask(seed=seed * times + turn, unset=[]) for turn in range(len(turns), times)]
        return [[turn.get(name, False) for turn in turns] for name in names]

    def format(self, files: Mapping[str, str]) -> Mapping[str, str]:
        return self._worker.ask("format", dict[str, str], files=files)

    def _import_of(self, modules: frozenset[str]) -> tuple[frozenset[int], frozenset[tuple[int, int]]]:
        if modules not in self._imported:
            runs = [self._worker.imports[name] for name in modules]
            self._imported[modules] = (
                frozenset[int]().union(*(each.lines for each in runs)),
                frozenset[tuple[int, int]]().union(*(each.branches for each in runs)),
            )
        return self._imported[modules]

    def _run(self, test: Test, result: dict[str, Any]) -> Run:
        if result["status"] != "passed":
            return Run(
                status=RunStatus(result["status"]),
                error=result["error"],
                place=result.get("place", ""),
                trace=result.get("trace", ""),
                is_skipped=result.get("is_skipped", False),
                repaired=replace(test, code=result["repaired"]) if result.get("repaired") else None,
            )
        entered = {function.partition(":")[0] for function, _ in result["paths"]}
        imported = frozenset(name for name, each in self._worker.imports.items() if each.is_always or name in entered)
        lines, branches = self._import_of(imported)
        return Run(
            status=RunStatus.PASSED,
            lines=lines.union(result["lines"]),
            branches=branches.union(map(tuple, result["branches"])),
            paths=frozenset(map(tuple, result["paths"])),
            starts_process=result["starts_process"],
        )


def _spec(test: Test) -> dict[str, Any]:
    if test.origin == "existing":
        return {"key": test.name, "node": test.name, "searched": False, "direct": False}
    recipe, source = test.recipe or {}, standalone(test)
    if test.is_of_routes:
        flags = {"route": True, "searched": False, "direct": False, "suspect": recipe.get("suspect")}
        return {"key": digest(source), "name": test.name, "source": source, **flags}
    searched = test.origin == "search"
    spec = {"key": digest(source, searched), "name": test.name, "source": source, "searched": searched}
    spec |= {"direct": searched or _needs_no_pytest(test), "suspect": recipe.get("suspect")}
    return spec | {"source": recipe["plain"], "full": source} if "plain" in recipe else spec


def _needs_no_pytest(test: Test) -> bool:
    tree = parse(test.code)
    node = tree.body[0] if tree and tree.body else None
    if not isinstance(node, ast.FunctionDef) or any(map(applies_itself, test.preamble)):
        return False
    if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
        return False
    if any("pytest" in ast.unparse(each) or "patch" in ast.unparse(each) for each in node.decorator_list):
        return False
    calls = [each for each in node.decorator_list if isinstance(each, ast.Call) and "given" in ast.unparse(each.func)]
    return len(node.args.args) == sum(len(each.args) + len(each.keywords) for each in calls)
