"""The warm worker of a codegen job. It runs no untrusted code itself, and cleans up after each fork that does."""

from __future__ import annotations

import gc
import importlib
import os
import shutil
from typing import Any

from ..core.channel import connect
from ..core.processes import allow_inspection
from ..core.restore import RestorePoint, job_folders
from . import actions
from .fork import run_forked

# What generated programs most often import, so that each fork need not.
_PRELOADED = ("collections", "csv", "datetime", "decimal", "io", "itertools", "math", "random", "re", "typing")


def main() -> None:
    channel = connect()
    allow_inspection(False)
    for name in _PRELOADED:
        importlib.import_module(name)
    snapshot = RestorePoint([*job_folders(), os.environ["CI_EVAL_SCRATCH"]])
    channel.send({"node": bool(shutil.which("node"))})

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        if request["action"] == "pytest":
            actions.warm_pytest()
        for name, text in request["files"].items():
            with open(name, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)

        def act(results: int) -> dict[str, Any]:
            channel.close()
            snapshot.close()
            return actions.ACTIONS[request["action"]](request, results)

        gc.freeze()  # a collection in the fork would copy every page
        ended = run_forked(act, request["timeout"])
        gc.unfreeze()
        try:
            snapshot.restore()
        except OSError:
            ended["spoilt"] = True
        return ended

    while (request := channel.receive()) is not None:
        channel.send(answer(request))
