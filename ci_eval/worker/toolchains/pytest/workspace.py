"""A job's files and child processes: each run starts from the intact project and leaves nothing behind."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ...core.channel import connect
from ...core.restore import RestorePoint
from ...services.running import ProjectServiceError, Services
from .events import Run, run_tests
from .limits import TimeLimits

_BUILD_LIMIT = 1800


class Workspace:
    def __init__(self, arguments: list[str], build: list[str] | None, *, has_own_build: bool) -> None:
        self.arguments = arguments
        self.has_own_build = has_own_build  # one that does more than compile
        self.spare: list[int] = []
        self.on_fork: Callable[[], None] = lambda: None
        self.on_test: Callable[[Run], None] | None = None
        self.services = Services()
        self._build = build
        self._restore_point = RestorePoint()

    def restore(self) -> list[str]:
        changed = self._restore_point.restore(self.spare)
        self.services.release()
        return changed

    def isolate(self) -> None:
        """Makes a fork of this process look like `python -m pytest`, with no hold on the host's stream."""
        self._restore_point.close()
        self.services.release()  # or a process that stays would hold their ports
        connect().close()
        self.on_fork()
        sys.path.insert(0, os.getcwd())

    def fork(self, child: Callable[[int], None], limits: TimeLimits, *, is_built: bool = True) -> Run:
        def isolated(events: int) -> None:
            self.isolate()
            child(events)

        try:
            self.services.start(is_built=is_built)
        except ProjectServiceError as error:
            return {"tests": {}, "uncollected": {}, "running": None, "problem": str(error), "output": str(error)}
        return run_tests(isolated, limits, self.spare, self.on_test, self.services.pids)

    def build(self, usual_seconds: float | None) -> str:
        """Returns the log if the build fails."""
        if not self._build:
            return ""

        def child(events: int) -> None:

            try:
                if subprocess.call(self._build or []) == 0:
                    os.write(events, b'{"end": true}\n')
            except OSError as error:
                os.write(2, f"cannot run the build: {error}".encode())

        start = _BUILD_LIMIT / 10 if usual_seconds is None else usual_seconds
        run = self.fork(child, TimeLimits({"start": start}), is_built=False)
        if "problem" not in run:
            return ""
        return str(run["output"]) + ("\nIt timed out." if run["problem"].endswith("timed out") else "\n")

    def run_whole(
        self, timings: Mapping[str, Any] | None, stop_at: Collection[str] = (), only: Collection[str] = ()
    ) -> Run:
        """In a new interpreter: every test, or `only` those, up to the first of `stop_at` that fails."""
        path = f"{os.environ['CI_EVAL_SCRATCH']}/whole.json"
        with open(path, "w", encoding="utf-8") as file:
            json.dump(
                {"arguments": self.arguments, "timings": timings, "stop_at": list(stop_at), "only": list(only)}, file
            )

        def child(events: int) -> None:
            os.set_inheritable(events, True)
            os.execv(sys.executable, [sys.executable, "-m", f"{__package__}.whole", str(events), path])

        return self.fork(child, TimeLimits(timings))
