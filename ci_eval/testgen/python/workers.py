"""A job, and its warm workers: one for each module or package that was lately in use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ci_eval.cache import Cache
from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Job, WorkerLost
from ci_eval.sandbox.worker_client import CodeFault, T, WorkerClient
from ci_eval.testgen.target import Function, Member, Module, Mutant, Unusable

_MAX_WORKERS = 4
# The worker limits all that it runs. This only catches one that has itself stopped answering.
_ANSWER_SECONDS = 3600
# With hashes fixed, the order of sets is too, so that a run replays.
_ENVIRONMENT = {"PYTHONHASHSEED": "0"}


@dataclass(frozen=True)
class ImportCoverage:
    """What importing one module runs."""

    lines: frozenset[int]
    branches: frozenset[tuple[int, int]]
    is_always: bool  # any test imports it


@dataclass(frozen=True)
class Scope:
    """Paths by name: of the modules that are measured, and of those that are only ways into them."""

    modules: Mapping[str, str]
    others: Mapping[str, str]
    reads_tests: bool = False


class ModuleWorker:
    def __init__(
        self, job: Job, python: str, arguments: Sequence[str], folder: str, scope: Scope, edits: Mapping[str, Any]
    ) -> None:
        """`edits` are the mutants that earlier workers found, by module. The scope's paths are from `folder`."""
        try:
            self.client = WorkerClient(job, "testgen.python.server", python=python, env=_ENVIRONMENT)
            facts = self.ask("load", dict[str, Any], **vars(scope), edits=edits, arguments=arguments)
        except (WorkerLost, CodeFault) as error:
            fix = "check that its Python is 3.10 or later and has pytest, coverage, hypothesis and mutmut"
            raise SetupError(f"the optimizer's worker ended while starting; {fix}", error.log) from error
        left_out = {name: f"{name} {reason}" for name, reason in facts["refused"].items()}
        if not facts.get("mutants"):
            self.client.close()
            no_mutants = "has no mutants, as its functions hold nothing that mutmut changes"
            raise Unusable("; ".join(left_out.get(name, f"{name} {no_mutants}") for name in list(scope.modules)[:3]))
        self.new_edits: Mapping[str, Any] = facts["edits"]
        files = facts["files"]
        self.imports = {
            each["name"]: ImportCoverage(
                frozenset(each["import_lines"]), frozenset(map(tuple, each["import_branches"])), each["always_imported"]
            )
            for each in files
        }
        members = tuple(
            Member(
                name=each["name"],
                path=folder + scope.modules[each["name"]],
                offset=each["offset"],
                source=each["source"],
            )
            for each in files
        )
        self.module = Module(
            name=members[0].name.partition(".")[0] if facts["is_package"] else members[0].name,
            path=members[0].path,
            source="\n".join(each.source for each in members),
            members=members if facts["is_package"] else (),
            left_out=left_out,
            has_routes=facts["has_routes"],
            functions=tuple(Function(**each) for each in facts["functions"]),
            lines=frozenset(facts["lines"]),
            branches=frozenset(map(tuple, facts["branches"])),
            mutants=tuple(Mutant(**each) for each in facts["mutants"]),
        )

    def ask(self, op: str, returns: type[T], **arguments: Any) -> T:
        return self.client.call(op, returns, _ANSWER_SECONDS, **arguments)


class ModuleWorkers:
    def __init__(self, job: Job, python: str, arguments: Sequence[str], folder: str, cache: Cache) -> None:
        self._folder = folder
        self._arguments = arguments
        self._job = job
        self._python = python
        self._cache = cache
        self._workers: dict[str, ModuleWorker] = {}  # the longest unused first

    def worker(self, scope: Scope, mutants_keys: Mapping[str, str]) -> ModuleWorker:
        if worker := self._workers.pop(repr(scope), None):
            worker.ask("reset", type(None))
        else:
            if len(self._workers) >= _MAX_WORKERS:
                self._workers.pop(next(iter(self._workers))).client.close()
            stored = {name: self._cache.get("mutants", key) for name, key in mutants_keys.items()}
            edits = {name: each for name, each in stored.items() if each is not None}
            worker = ModuleWorker(self._job, self._python, self._arguments, self._folder, scope, edits)
            for name, found in worker.new_edits.items():
                if found is not None:
                    self._cache.put("mutants", mutants_keys[name], found)
        self._workers[repr(scope)] = worker
        return worker

    def close(self) -> None:
        self._workers.clear()
