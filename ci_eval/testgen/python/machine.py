"""A job, and its warm workers: one for each module that was lately in use."""

from __future__ import annotations

from typing import Any

from ci_eval.cache import Cache
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox.base import Job, WorkerLost
from ci_eval.testgen.target import Function, Module, Mutant, Unusable

_MAX_WORKERS = 4
# The worker limits all that it runs. This only catches one that has itself stopped answering.
_ANSWER_SECONDS = 3600
# With hashes fixed, the order of sets is too, so that a run replays.
_ENVIRONMENT = {"PYTHONHASHSEED": "0"}


class Worker:
    def __init__(self, job: Job, python: str) -> None:
        self.cpu_seconds = 0.0
        self._channel = job.spawn("testgen.python.server", python=python, env=_ENVIRONMENT)

    def load(self, name: str, path: str, edits: Any) -> Any:
        """Returns the mutants, if it had to make them."""
        facts = self.ask("describe", module=name, path=path, edits=edits)
        if "unusable" in facts:
            raise Unusable(f"{name} {facts['unusable']}")
        if not facts["mutants"]:
            raise Unusable(f"{name} has no mutants, as mutmut changes only the bodies of undecorated functions")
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
        return facts["edits"]

    def ask(self, do: str, **arguments: Any) -> dict[str, Any]:
        try:
            self._channel.send({"do": do, **arguments})
            answer = self._channel.receive(_ANSWER_SECONDS)
        except WorkerLost as lost:
            if do == "describe":
                fix = "check that its Python is 3.10 or later and has pytest, coverage, hypothesis and mutmut"
                raise SetupError(f"the optimizer's worker {lost.ending} while starting; {fix}", lost.log) from lost
            raise SandboxError(f"the optimizer's worker {lost.ending}: {lost.log[-500:]}") from lost
        if "fault" in answer:
            raise SandboxError(f"the optimizer's worker failed: {answer['fault'][-2000:]}")
        self.cpu_seconds = answer["cpu"]
        return answer

    def close(self) -> None:
        self._channel.close()


class Machine:
    def __init__(self, job: Job, python: str, cache: Cache) -> None:
        self._job = job
        self._python = python
        self._cache = cache
        self._workers: dict[str, Worker] = {}  # the longest unused first

    def worker(self, module: str, path: str, mutants_key: str) -> Worker:
        if worker := self._workers.pop(module, None):
            worker.ask("reset")
        else:
            if len(self._workers) >= _MAX_WORKERS:
                self._workers.pop(next(iter(self._workers))).close()
            worker = Worker(self._job, self._python)
            try:
                if made := worker.load(module, path, self._cache.get("mutants", mutants_key)):
                    self._cache.put("mutants", mutants_key, made)
            except Unusable:
                worker.close()
                raise
        self._workers[module] = worker
        return worker

    def close(self) -> None:
        self._job.close()
