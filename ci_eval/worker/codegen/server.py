"""The warm worker of a codegen job. It runs no untrusted code itself, and cleans up after each fork that does."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from ..core.channel import connect
from ..core.processes import allow_inspection
from ..core.restore import RestorePoint, job_folders
from ..core.rpc import serve
from ..core.supervise import run_child, write_all
from . import actions
from .endings import MAX_RESULT_BYTES, describe_ending
from .warm_node import WarmNode

_CONTEXT_SECONDS, _COMPILER_SECONDS = 1, 60
# What generated programs most often import, so that each fork need not.
_PRELOADED = ("collections", "csv", "datetime", "decimal", "io", "itertools", "math", "random", "re", "typing")


class CodeServer:
    def __init__(self) -> None:
        allow_inspection(False)
        for name in _PRELOADED:
            importlib.import_module(name)
        self._contexts, self._compiler = WarmNode("contexts.cjs"), WarmNode("compiler.cjs")
        self._restore_point = RestorePoint([*job_folders(), os.environ["CI_EVAL_SCRATCH"]])

    def compile(self, source: str, options: dict[str, Any], **limits: Any) -> dict[str, Any]:
        report = self._compiler.ask({"source": source, "options": options}, _COMPILER_SECONDS)
        if report is None:
            raise RuntimeError("the TypeScript compiler ended or took too long")
        return {"log": "", "report": json.dumps(report)}

    def run(self, files: dict[str, str], timeout: float, exhaustive: bool, **request: Any) -> dict[str, Any]:
        is_call = request["action"] == "javascript" and "function" in request
        if is_call and not exhaustive and timeout >= _CONTEXT_SECONDS:
            answer = self._contexts.ask({"code": files["solution.js"], **request}, 5 * _CONTEXT_SECONDS)
            if answer and len(answer["value"]) < MAX_RESULT_BYTES // 8:
                return {"log": answer["log"], "report": json.dumps({"value": answer["value"]})}
        # Code in a process of its own could tamper with it.
        self._contexts.stop()
        if request["action"] == "pytest":
            actions.warm_pytest()
        for name, text in files.items():
            with open(name, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
        gc.freeze()  # a collection in the fork would copy every page
        with run_child(partial(self._act, request), timeout) as child:
            report = next(child.lines(), b"")
        gc.unfreeze()
        ended = describe_ending(child, report, timeout)
        try:
            self._restore_point.restore()
        except OSError:
            ended["dirty"] = True
        return ended

    def _act(self, request: dict[str, Any], results: int) -> None:
        connect().close()
        self._restore_point.close()
        allow_inspection(True)
        # Taken now, as the code may replace them or fork.
        encode, own_pid, pid = json.JSONEncoder().encode, os.getpid, os.getpid()
        report = actions.ACTIONS[request["action"]](request, results)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        if own_pid() == pid:
            write_all(results, encode(report).encode() + b"\n")


def main() -> None:
    serve(CodeServer)
