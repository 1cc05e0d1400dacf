"""A warm worker for one module or package. It imports the code once; all that calls it runs in forks."""

from __future__ import annotations

import ast
import gc
import importlib
import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any

from ...core.channel import connect
from ...core.processes import kill_descendants
from ...core.rpc import serve
from ...services.running import Services
from .limits import from_child
from .machine import machine_facts
from .mutants import LoadedMutant, load_mutants
from .mutmut_adapter import find_mutants
from .own_tests import OwnTests
from .rerunning import rerun
from .routes.route_batches import RouteBatches
from .running import run_tests
from .scoring import MutantScorer, Profile
from .search.batch_generator import BatchGenerator
from .search.cache_warmup import warm_up
from .search.static_analysis import StaticAnalysis
from .subject import CodeUnderTest, SourceFile, UnusableCode, local_name

Message = Mapping[str, Any]


class ModuleServer:
    def __init__(self) -> None:
        os.register_at_fork(after_in_child=connect().close)

    def load(
        self,
        modules: dict[str, str],
        others: dict[str, str],
        reads_tests: bool,
        edits: dict[str, Any],
        arguments: list[str],
    ) -> Message:
        """`edits` are the mutants that earlier calls gave, by module. `arguments` make pytest find the own tests."""
        # Only the project's own tests get them. But it reads where they are when it is imported.
        services = Services()
        services.start(waits=False)
        kill_descendants()
        try:
            self._subject = subject = CodeUnderTest(modules, others)
        except UnusableCode as error:
            return {"refused": error.args[0]}
        self._reads_tests = reads_tests
        self._own = OwnTests(subject, arguments, services)
        self._own_runs: dict[str, Message] = {}  # kept over `reset`, as each function's run starts from them
        missing = [file for file in subject.measured if file.name not in edits]
        found = list(from_child(lambda: (find_mutants(file.name, file.source) for file in missing))) if missing else []
        new = dict(zip_longest((file.name for file in missing), found))
        refused = {name: "cannot be read by mutmut; leave it out" for name, found in new.items() if found is None}
        self._mutants: dict[str, LoadedMutant] = {}
        for file in subject.measured:
            self._mutants |= load_mutants(subject, file, edits.get(file.name) or new.get(file.name) or [])
        self.reset()
        return {**self._describe(), "edits": new, "refused": subject.refused | refused}

    @cached_property
    def _analysis(self) -> StaticAnalysis:
        subject, mutants = self._subject, self._mutants
        known = StaticAnalysis(subject, mutants, self._reads_tests)
        warm_up(known)
        machine_facts(subject)  # here, where it is kept
        gc.freeze()  # or each fork's first collection would copy every page
        return known

    @cached_property
    def _routes(self) -> RouteBatches:
        return RouteBatches(self._analysis, self._own.start_services, reads_tests=self._reads_tests)

    def _describe(self) -> Message:
        subject = self._subject
        files = [self._describe_file(file) for file in subject.measured]
        ran = {subject.function_at(line) for line, _ in subject.import_trace.calls}
        imported = {line for _, line in subject.import_trace.arcs}
        api = self._analysis.api
        callable_later = {function for entry in {each.function for each in api.own} for function in api.reach[entry]}
        named = {node.id for each in subject.definitions.values() for node in ast.walk(each) if type(node) is ast.Name}
        at_import = {
            name for name in ran - callable_later if "." not in local_name(name) and local_name(name) not in named
        }
        return {
            "files": files,
            "is_package": subject.is_package,
            "has_routes": bool(self._routes.setups),
            "functions": [self._function(name) for name, file in subject.homes.items() if file in subject.measured],
            "lines": sorted(line for file in subject.measured for line in file.file_coverage.lines),
            "branches": sorted(branch for file in subject.measured for branch in file.file_coverage.branches),
            "mutants": [
                {
                    "id": m.id,
                    "function": m.function,
                    "line": m.line,
                    "diff": m.diff,
                    "at_import": m.function in at_import,
                    "runs_on_import": m.function in ran and not m.lines.isdisjoint(imported),
                }
                for m in self._mutants.values()
            ],
        }

    def _describe_file(self, file: SourceFile) -> Message:
        subject = self._subject
        trace = subject.import_trace
        lines, branches = subject.measure(set().union(*trace.by_file[file.file]) if subject.is_package else trace.arcs)
        return {
            "name": file.name,
            "source": file.source,
            "offset": file.offset,
            "always_imported": file.name in subject.always_imported or not subject.is_package,
            "import_lines": sorted(lines),
            "import_branches": sorted(branches | file.file_coverage.excused),
        }

    def _function(self, name: str) -> Message:
        node = self._subject.definitions[name]
        every = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
        parameters = [each for each in every if each.arg not in ("self", "cls")]
        first, last = self._subject.span(name)
        return {
            "name": name,
            "first_line": first,
            "last_line": last,
            "parameters": len(parameters),
            "typed": all(each.annotation for each in parameters),
            "has_examples": ">>>" in (ast.get_docstring(node) or ""),
        }

    def reset(self) -> None:
        self._generator: BatchGenerator | None = None
        self._routes.reset()
        self._profiles: dict[str, Profile] = {}

    def existing(self) -> Message:
        found = self._own.collected
        ran = set(found.get("lines", ()))
        return found | {"run_on_load": [name for name, each in self._mutants.items() if not ran.isdisjoint(each.lines)]}

    def generate(self, **request: Any) -> Message:
        if request["kind"] == "routes":
            return self._routes.generate(request)
        self._generator = self._generator or BatchGenerator(self._analysis)
        return self._generator.generate(request)

    def run(self, tests: list[Message]) -> list[Message]:
        if any("hypothesis" in spec.get("source", "") or "full" in spec for spec in tests):
            _preload_hypothesis()
        new = [spec for spec in tests if spec["key"] not in self._own_runs]
        found = dict(zip((spec["key"] for spec in new), run_tests(self._subject, self._own, new), strict=True))
        self._own_runs |= {spec["key"]: found[spec["key"]] for spec in new if "node" in spec}
        runs = [found.get(spec["key"]) or self._own_runs[spec["key"]] for spec in tests]
        for spec, run in zip(tests, runs, strict=True):
            if run["status"] == "passed":
                self._profiles[spec["key"]] = Profile(run["reach"], run["seconds"], set())
        return [{name: run[name] for name in run.keys() - {"reach", "seconds"}} for run in runs]

    def kills(self, tests: list[Message], mutants: list[str], every: bool, exhaustive: bool) -> Message:
        self.run([spec for spec in tests if spec["key"] not in self._profiles])
        scorer = MutantScorer(self._subject, self._own, self._profiles, every=every, exhaustive=exhaustive)
        return scorer.kills(tests, [self._mutants[name] for name in mutants])

    def rerun(
        self, files: dict[str, str], seed: int, fixed: list[str], of_routes: bool, unset: list[str]
    ) -> dict[str, bool]:
        subject = self._subject
        run = partial(rerun, files, subject.import_roots, seed, subject.package, fixed, unset=unset)
        if not of_routes:
            return run()
        self._own.start_services()
        try:
            return run(of_routes=True)
        finally:
            kill_descendants()

    def format(self, files: dict[str, str]) -> dict[str, str]:
        """In the project's own style if it sets one for ruff. An interpreter used as it stands may have no ruff."""
        formatted = {}
        for path, text in files.items():
            command = [sys.executable, "-m", "ruff", "format", "--no-cache", "--stdin-filename", path]
            done = subprocess.run(command, input=text.encode(errors="backslashreplace"), capture_output=True)
            formatted[path] = text if done.returncode or not done.stdout else done.stdout.decode()
        return formatted


def _preload_hypothesis() -> None:
    importlib.import_module("hypothesis.strategies")
    from hypothesis import HealthCheck, settings

    settings.register_profile("candidates", database=None, deadline=None, suppress_health_check=list(HealthCheck))
    settings.load_profile("candidates")


def main() -> None:
    serve(ModuleServer)
