"""The warm worker of a codegen job. It runs no untrusted code itself, and cleans up after each fork that does."""

from __future__ import annotations

import gc
import importlib
import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from ..core.channel import connect
from ..core.processes import allow_inspection
from ..core.restore import RestorePoint, job_folders
from ..core.rpc import serve
from ..core.supervise import Child, run_child, write_all
from . import actions

MAX_RESULT_BYTES = 16 * 2**20
# What generated programs most often import, so that each fork need not.
_PRELOADED = ("collections", "csv", "datetime", "decimal", "io", "itertools", "math", "random", "re", "typing")


class CodeServer:
    def __init__(self) -> None:
        allow_inspection(False)
        for name in _PRELOADED:
            importlib.import_module(name)
        self._restore_point = RestorePoint([*job_folders(), os.environ["CI_EVAL_SCRATCH"]])

    def has_node(self) -> bool:
        return bool(shutil.which("node"))

    def run(self, files: dict[str, str], timeout: float, **request: Any) -> dict[str, Any]:
        if request["action"] == "pytest":
            actions.warm_pytest()
        for name, text in files.items():
            with open(name, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
        gc.freeze()  # a collection in the fork would copy every page
        with run_child(partial(self._act, request), timeout) as child:
            report = next(child.lines(), b"")
        gc.unfreeze()
        ended: dict[str, Any] = {"log": child.log}
        if child.flooded or len(report) > MAX_RESULT_BYTES:
            ended["problem"] = f"its result is over {MAX_RESULT_BYTES // 2**20} MiB"
        elif report:
            ended["report"] = report.decode(errors="replace")
        else:
            ended |= {"problem": _explain(child, timeout), "timed_out": child.status is None, "stalled": child.stalled}
        try:
            self._restore_point.restore()
        except OSError:
            ended["spoilt"] = True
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


def _explain(child: Child, timeout: float) -> str:
    if child.status is None:
        return f"it timed out after {timeout:g} s"
    if child.ran_out_of_memory:
        return "it ran out of memory"
    if child.status == -signal.SIGKILL:
        return "it was killed, as happens when it runs out of memory"
    if child.status < 0:
        return f"it crashed ({signal.strsignal(-child.status)})"
    return f"it exited with status {child.status} before it returned"


def main() -> None:
    serve(CodeServer)
