"""Answers the host: "open" once, then "survey" for the reference, or "judge" for each case."""

from __future__ import annotations

import base64
import os
import sys
import warnings
from typing import Any

from ...core.channel import connect
from .routes import Routes
from .survey import survey
from .workspace import Workspace

_MAX_LOG = 8000


def main() -> None:
    channel = connect()
    opening = channel.receive()
    if opening is None:
        return None
    warnings.filterwarnings("ignore", module="<lenient>")
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")
    workspace = Workspace(opening["arguments"], opening["build"], has_own_build=opening["has_own_build"])
    if "data" not in opening:
        return channel.send(survey(workspace, opening["paths"]))
    routes = Routes(workspace, opening["paths"], opening["passing"], opening["data"])
    channel.send({"ready": True})
    for case in channel:
        contents = base64.b64decode(case["contents"])
        try:
            run = routes.judge(case["path"], contents, exhaustive=case["exhaustive"], fail_fast=case["fail_fast"])
        except OSError as error:
            return channel.send({"fault": str(error)})
        channel.send(_summarise(run, opening["passing"], case["fail_fast"]))
    return None


def _summarise(run: dict[str, Any], passing: list[str], fail_fast: bool) -> dict[str, Any]:
    if "tests" not in run:
        return run
    tests = run["tests"]
    seconds = sum(event["times"][0] for event in tests.values())
    summary = {"route": run["route"], "seconds": seconds, "ran": len(tests), "changed": run.get("changed")}
    if "problem" in run:
        return {**summary, "problem": run["problem"], "running": run["running"], "log": run["output"]}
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
