"""Tests the intact project: once plainly, and once more to map it. Tests on which the two differ get a second look."""

from __future__ import annotations

import os
import re
import sys
import time
from collections import Counter
from typing import Any

from ...core.supervise import ChildCrashed
from .events import Run
from .heap import Sources
from .limits import TimeLimits
from .names import find_unsteady, number_cases_of, steady_names
from .record import ReachRecorder
from .runner import PytestPlugin
from .workspace import Workspace

_ERROR = re.compile(r"([\w.]*[A-Z]\w+|.*: error): ")
_LOG_CHARACTERS = 20_000


def survey_project(workspace: Workspace, paths: list[str]) -> dict[str, Any]:
    sources = Sources(paths)
    began = time.monotonic()
    if log := workspace.build(None):
        workspace.restore()
        return {"problem": "its build fails", "log": log}
    build_seconds = time.monotonic() - began
    first = workspace.run_whole(None)
    seconds = time.monotonic() - began
    workspace.restore()
    if "problem" in first or not _passed(first):
        found = "none of its tests passes" if first["tests"] or first["uncollected"] else "pytest finds no tests"
        return {"problem": first.get("problem", found), **_errors(first)}

    plain, mapped = [first], [_run_mapped(workspace, sources)]
    numbered = find_unsteady(first["tests"], (mapped[0] if "map" in mapped[0] else first)["tests"])
    number_cases_of(numbered)
    for run in (first, mapped[0]):
        run["tests"] = dict(zip(steady_names(run["tests"]), run["tests"].values(), strict=True))
        if "map" in run:
            run["map"]["tests"] = steady_names(run["map"]["tests"])
    if "map" not in mapped[0] or _passed(mapped[0]) != _passed(first):
        workspace.build(None)
        plain.append(workspace.run_whole(None))
        workspace.restore()
        mapped += [_run_mapped(workspace, sources)] if "map" in mapped[0] else []
    mapped_sets = [_passed(run) for run in mapped if "map" in run]
    steady = set.intersection(*map(_passed, plain))
    # A test that always fails when watched, and never otherwise, is not flaky: watching or forking upsets it.
    upset = steady.difference(*mapped_sets) if mapped_sets else set()
    passing = steady.intersection(*mapped_sets) | upset
    flaky = set().union(*map(_passed, plain)) - passing

    best = max(mapped, key=lambda run: ("map" in run, len(_passed(run) & passing)))
    unmapped = best.get("unmapped") or best.get("problem", "")
    if upset:
        unmapped = f"{min(upset)} fails when it is watched"
    elif not unmapped and list(dict.fromkeys(best["map"]["tests"])) != list(first["tests"]):
        unmapped = "its tests have other names or another order in each run"
    loaded = {path for filename in first["loaded"] if (path := sources.find(filename))}
    if not unmapped:
        best["map"]["unprobed"] = sorted(loaded - set(best["probed"]))
    times = {name: [round(each, 5) for each in event["times"][1:]] for name, event in first["tests"].items()}
    return {
        "passing": [name for name in first["tests"] if name in passing],
        "failing": [name for name, event in first["tests"].items() if _fails(event) and name not in flaky],
        "flaky": sorted(flaky),
        "uncollected": sorted(first["uncollected"]),
        **_errors(first),
        "seconds": seconds,
        "loaded": sorted(loaded),
        "copies": _find_copies(first["loaded"], sources, paths),
        "unmapped": unmapped,
        "data": {
            "python": list(sys.version_info[:2]),
            "map": None if unmapped else best["map"],
            "numbered": numbered,
            "libraries": best.get("libraries", []),
            "timings": {
                "build": build_seconds,
                "start": max(first["collected"], seconds - build_seconds - sum(each[0] for each in times.values())),
                "tests": times,  # wall and CPU seconds
                "longest": [max(column) for column in zip(*times.values(), strict=True)],
                "shared": best.get("shared", 0.0),
            },
        },
    }


def _run_mapped(workspace: Workspace, sources: Sources) -> Run:
    def child(events: int) -> None:
        recorder = ReachRecorder(sources)
        PytestPlugin(events, TimeLimits(None), recorder.drive).main(workspace.arguments, recorder)

    if workspace.has_own_build:
        workspace.build(None)
    try:
        run = workspace.fork(child, TimeLimits(None))
    except ChildCrashed as crash:
        run = {"tests": {}, "problem": f"ci-eval failed to map its tests ({str(crash).splitlines()[-1]})"}
    workspace.restore()
    return run


def _errors(run: Run) -> dict[str, str]:
    """The error that most likely explains the others, and the log."""
    failures = {name: event["detail"] for name, event in run["tests"].items() if _fails(event)}
    error = ""
    if run["uncollected"]:
        name, log = next(iter(run["uncollected"].items()))
        error = f"in {name}: {_last_error(log)}"
    elif "problem" in run:
        error = _last_error(run["output"])
    elif failures:
        [(detail, _)] = Counter(failures.values()).most_common(1)
        error = f"in {next(name for name in failures if failures[name] == detail)}: {' '.join(detail.split())}"
    logs = [run.get("output", ""), *run["uncollected"].values(), *(event["log"] for event in run["tests"].values())]
    return {"error": error, "log": "\n".join(filter(None, logs))[:_LOG_CHARACTERS]}


def _last_error(log: str) -> str:
    lines = [line.removeprefix("E ").strip() for line in log.splitlines() if line.strip()] or [""]
    return next((line for line in reversed(lines) if _ERROR.match(line)), lines[-1])


def _passed(run: Run) -> set[str]:
    return {name for name, event in run["tests"].items() if event["passed"]}


def _fails(event: dict[str, Any]) -> bool:
    return not event["passed"] and event["detail"] not in ("skipped", "marked as failing")


def _find_copies(filenames: list[str], sources: Sources, paths: list[str]) -> dict[str, str]:
    """The project's files that were imported from somewhere else, and from where."""
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(os.path.basename(path), []).append(path)
    copies = {}
    for filename in filenames:
        for path in [] if sources.find(filename) else by_name.get(os.path.basename(filename), []):
            if os.path.isfile(filename) and os.path.getsize(filename) == os.path.getsize(path) > 0:
                with open(filename, "rb") as copy, open(path, "rb") as original:
                    copies.update({path: filename} if copy.read() == original.read() else {})
    return copies
