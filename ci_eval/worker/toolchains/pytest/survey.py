"""Tests the intact project: plainly, then to map it, then backwards. Tests on which those differ get a second look."""

from __future__ import annotations

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.rpc import report_progress
from ...core.supervise import ChildCrashed
from .events import Run
from .forks import Forks
from .heap import Sources
from .limits import TimeLimits
from .names import find_unsteady, number_cases_of, steady_names
from .order import find_needs
from .record import ReachRecorder
from .runner import PytestPlugin
from .selection import TestMap
from .subset import MappedSuite
from .workspace import Workspace

_ERROR = re.compile(r"([\w.]*[A-Z]\w+|.*: error): ")
_LOG_CHARACTERS = 20_000
# An error's message may go on in the next lines, as when it lists the settings that are missing.
_ERROR_LINES, _ERROR_CHARACTERS = 40, 2000
_BACKWARD_ATTEMPTS = 4
_UNTIMED = TimeLimits(None)


class _UnusableMap(Exception):
    """Says why."""


class _TestCounter:
    """Tells the host which run this is, and how far it has come."""

    def __init__(self) -> None:
        self._runs, self._latest, self._told = 0, Run(), 0.0

    def __call__(self, run: Run) -> None:
        if is_new := run is not self._latest:
            self._runs, self._latest = self._runs + 1, run
        if is_new or time.monotonic() - self._told > 1:
            self._told = time.monotonic()
            report_progress(f"run {self._runs} is at test {len(run['tests']):,}")


def survey_project(workspace: Workspace, paths: list[str]) -> dict[str, Any]:
    sources = Sources(paths)
    workspace.on_test = _TestCounter()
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
            run["map"] = replace(run["map"], tests=steady_names(run["map"].tests))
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
    unmapped = best.get("problem", "")
    if not unmapped and list(dict.fromkeys(best["map"].tests)) != list(first["tests"]):
        unmapped = "its tests have other names or another order in each run"
    if workspace.services.run_project:
        unmapped = "a service has a `command` of its own, which may run any of the code"
    loaded = {path for filename in first["loaded"] if (path := sources.find(filename))}
    timings = {"build": build_seconds, **_timings(first, seconds - build_seconds), "shared": best.get("shared", 0.0)}
    data: dict[str, Any] = {
        "python": list(sys.version_info[:2]),
        "map": None,
        "numbered": numbered,
        "libraries": best.get("libraries", []),
        "timings": timings,
    }
    if not unmapped:
        reach = replace(best["map"].reach, unprobed=sorted(loaded - set(best["probed"])))
        test_map = replace(best["map"], reach=reach, seconds=[timings["tests"][name][0] for name in best["map"].tests])
        suite = MappedSuite(Sources(paths), test_map, TimeLimits(timings), passing)
        try:
            data["map"] = _map_order(workspace, paths, suite, best, upset).to_json()
        except _UnusableMap as reason:
            unmapped = str(reason)
    return {
        "passing": [name for name in first["tests"] if name in passing],
        "failing": [name for name, event in first["tests"].items() if _fails(event) and name not in flaky],
        "flaky": sorted(flaky),
        "uncollected": sorted(first["uncollected"]),
        **_errors(first),
        "seconds": seconds,
        "loaded": sorted(loaded.union(best.get("loaded", ()))),
        "copies": _find_copies(first["loaded"], sources, paths),
        "unmapped": unmapped,
        "data": data,
    }


def _map_order(workspace: Workspace, paths: list[str], suite: MappedSuite, forwards: Run, upset: set[str]) -> TestMap:
    """The map with what depends on the tests' order or is upset by probes."""
    test_map, timings = suite.test_map, suite.limits.timings
    assert timings
    if not test_map.is_watched:
        return replace(
            test_map, reach=replace(test_map.reach, anywhere=test_map.reach.anywhere | test_map.among(upset))
        )
    # Any test may now be the first to need what one of them made for all.
    watched = _timings(forwards, 0)
    limits = TimeLimits({**watched, "shared": timings["shared"] + watched["longest"][0]})
    skipped: set[str] = set()
    for _ in range(_BACKWARD_ATTEMPTS):
        drive = partial(ReachRecorder.drive_backwards, skipped=skipped)
        backwards = _run_mapped(workspace, Sources(paths), drive, limits)
        if "problem" not in backwards or not backwards.get("running"):
            break
        skipped.add(backwards["running"])  # it hangs or crashes in this order
    if "map" not in backwards or backwards["map"].tests != test_map.tests:
        raise _UnusableMap(f"its tests cannot be run backwards ({backwards.get('problem', 'their names differ')})")
    reach, disturbed = test_map.reach.with_run(backwards["map"].reach), test_map.among(upset)
    test_map = replace(test_map, reach=replace(reach, anywhere=reach.anywhere | disturbed))
    doubtful = test_map.among(set(suite.passing) - _passed(backwards)) | disturbed
    if not doubtful or workspace.has_own_build:
        return test_map
    with closing(Forks(workspace, replace(suite, test_map=test_map), forwards["libraries"])) as forks:
        needs = find_needs(test_map.tests, doubtful, forks.passes_intact, sum(test_map.seconds))
        apart = sum(
            group & disturbed
            for group, earlier in needs.items()
            if group & disturbed and not forks.passes_intact(earlier, group)
        )
        if names := test_map.names(apart):
            failing = set(names) - _passed(workspace.run_whole(timings, only=names))
            workspace.restore()
            if failing:
                raise _UnusableMap(f"{min(failing)} passes only in a plain run of the whole suite")
    needs = {group & ~apart: earlier for group, earlier in needs.items() if group & ~apart}
    return replace(test_map, needs=needs, reach=replace(test_map.reach, apart=apart))


def _timings(run: Run, seconds: float) -> dict[str, Any]:
    times = {name: [round(each, 5) for each in event["times"][1:]] for name, event in run["tests"].items()}
    return {
        "start": max(run["collected"], seconds - sum(each[0] for each in times.values())),
        "tests": times,  # wall and CPU seconds
        "longest": [max(column) for column in zip(*times.values(), strict=True)],
    }


def _run_mapped(
    workspace: Workspace,
    sources: Sources,
    drive: Callable[..., None] = ReachRecorder.drive,
    limits: TimeLimits = _UNTIMED,
) -> Run:
    def child(events: int) -> None:
        # Any test may leave something in a server for any other, where nothing sees it.
        recorder = ReachRecorder(sources, watches_state=not workspace.services)
        PytestPlugin(events, limits, partial(drive, recorder)).main(workspace.arguments, recorder)

    if workspace.has_own_build:
        workspace.build(None)
    try:
        run = workspace.fork(child, limits)
    except ChildCrashed as crash:
        run = {"tests": {}, "problem": f"ci-eval failed to map its tests ({str(crash).splitlines()[-1]})"}
    workspace.restore()
    return run | {"map": TestMap.from_json(run["map"])} if "map" in run else run


def _errors(run: Run) -> dict[str, Any]:
    """The error that most likely explains the others, that of each test and file, and the log."""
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
    reasons = {name: _last_error(log) for name, log in run["uncollected"].items()}
    reasons |= {name: " ".join(detail.split()) for name, detail in failures.items()}
    return {"error": error, "reasons": reasons, "log": "\n".join(filter(None, logs))[:_LOG_CHARACTERS]}


def _last_error(log: str) -> str:
    lines = [line.removeprefix("E ").strip() for line in log.splitlines() if line.strip()] or [""]
    start = max((index for index, line in enumerate(lines) if _ERROR.match(line)), default=len(lines) - 1)
    return " ".join(lines[start : start + _ERROR_LINES])[:_ERROR_CHARACTERS]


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
