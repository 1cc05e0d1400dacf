"""A job, and its warm workers: one for each module that was lately in use."""

from __future__ import annotations

from typing import Any

from ci_eval.cache import Cache
from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Job, WorkerLost
from ci_eval.sandbox.worker_client import CodeFault, T, WorkerClient
from ci_eval.testgen.target import Function, Module, Mutant, Unusable

_MAX_WORKERS = 4
# The worker limits all that it runs. This only catches one that has itself stopped answering.
_ANSWER_SECONDS = 3600
# With hashes fixed, the order of sets is too, so that a run replays.
_ENVIRONMENT = {"PYTHONHASHSEED": "0"}


class ModuleWorker:
    def __init__(self, job: Job, python: str, name: str, path: str, edits: Any) -> None:
        """`edits` are the mutants of an earlier worker, if there was one."""
        try:
            self.client = WorkerClient(job, "testgen.python.server", python=python, env=_ENVIRONMENT)
            facts = self.ask("load", dict[str, Any], module=name, path=path, edits=edits)
        except (WorkerLost, CodeFault) as error:
            fix = "check that its Python is 3.10 or later and has pytest, coverage, hypothesis and mutmut"
            raise SetupError(f"the optimizer's worker ended while starting; {fix}", error.log) from error
        if not facts.get("mutants"):
            self.client.close()
            no_mutants = "has no mutants, as mutmut changes only the bodies of undecorated functions"
            raise Unusable(f"{name} {facts.get('unusable', no_mutants)}")
        self.new_edits = facts["edits"]
        self.import_lines = frozenset[int](facts["import_lines"])
        self.import_branches = frozenset[tuple[int, int]](map(tuple, facts["import_branches"]))
        self.module = Module(
            name=name,
            path=path,
            source=facts["source"],
            functions=tuple(Function(**each) for each in facts["functions"]),
            lines=frozenset(facts["lines"]),
            branches=frozenset(map(tuple, facts["branches"])),
            mutants=tuple(Mutant(**each) for each in facts["mutants"]),
        )

    def ask(self, op: str, returns: type[T], **arguments: Any) -> T:
        return self.client.call(op, returns, _ANSWER_SECONDS, **arguments)


class ModuleWorkers:
    def __init__(self, job: Job, python: str, cache: Cache) -> None:
        self._job = job
        self._python = python
        self._cache = cache
        self._workers: dict[str, ModuleWorker] = {}  # the longest unused first

    def worker(self, module: str, path: str, mutants_key: str) -> ModuleWorker:
        if worker := self._workers.pop(module, None):
            worker.ask("reset", type(None))
        else:
            if len(self._workers) >= _MAX_WORKERS:
                self._workers.pop(next(iter(self._workers))).client.close()
            worker = ModuleWorker(self._job, self._python, module, path, self._cache.get("mutants", mutants_key))
            if worker.new_edits:
                self._cache.put("mutants", mutants_key, worker.new_edits)
        self._workers[module] = worker
        return worker

    def close(self) -> None:
        self._workers.clear()
