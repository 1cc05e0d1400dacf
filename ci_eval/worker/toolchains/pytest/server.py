"""The worker of a Python project: it surveys the intact tests, or is given that survey and judges changes."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any

from ...core.changes import EncodedChanges, decode_changes
from ...core.rpc import serve
from .names import number_cases_of
from .routes import Routes
from .survey import survey_project
from .workspace import Workspace

_MAX_LOG = 8000


class PytestServer:
    def __init__(self, paths: list[str], passing: list[str], data: dict[str, Any], **settings: Any) -> None:
        warnings.filterwarnings("ignore", module="<lenient>")
        os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")
        # In the project, its caches would count as files that an import leaves, and be built again for every answer.
        # It stores no examples there, as its seed is fixed.
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", f"{os.environ['CI_EVAL_SCRATCH']}/hypothesis")
        number_cases_of(data.get("numbered", []))
        self._paths, self._passing = paths, passing
        self._workspace = Workspace(**settings)
        self._routes = Routes(self._workspace, paths, passing, data) if data else None

    def survey(self) -> dict[str, Any]:
        return survey_project(self._workspace, self._paths)

    def judge(self, changes: EncodedChanges, fail_fast: bool, **manner: bool) -> dict[str, Any]:
        assert self._routes
        run = self._routes.judge(decode_changes(changes), fail_fast=fail_fast, **manner)
        return _summarise(run, self._passing, fail_fast)


def main() -> None:
    serve(PytestServer)


def _summarise(run: dict[str, Any], passing: list[str], fail_fast: bool) -> dict[str, Any]:
    if "tests" not in run:
        return run
    tests = run["tests"]
    seconds = sum(event["times"][0] for event in tests.values())
    summary = {"route": run["route"], "seconds": seconds, "confirmed": run.get("confirmed", False)}
    if "problem" in run:
        summary |= {"stalled": run.get("stalled", False)}
        return {**summary, "broken": run["problem"], "failed": [*filter(None, [run["running"]])], "log": run["output"]}
    expected = None if run["expected"] is None else set(run["expected"])
    failed = [name for name in passing if name in tests and not tests[name]["passed"]]
    if not (fail_fast and failed):
        absent = {name for name in passing if name not in tests and (expected is None or name in expected)}
        failed = [name for name in passing if name in absent or (name in tests and not tests[name]["passed"])]
    if not failed:
        return {**summary, "failed": []}
    failed = run.get("absent", failed)
    errors = [log for name, log in run["uncollected"].items() if failed[0].startswith(name)]
    detail = tests[failed[0]]["detail"] if failed[0] in tests else "was not collected"
    if errors and failed[0] not in tests:
        detail = errors[0].strip().rpartition("\n")[2].removeprefix("E ")
    logs = [f"{name}\n{tests[name]['log']}" for name in failed if name in tests and tests[name]["log"]]
    log = "\n".join([*errors[:1], *logs])[:_MAX_LOG]
    return {**summary, "failed": failed[:1] if fail_fast else failed, "detail": detail, "log": log}
