"""Tests the intact project: plainly, then to map it, then backwards. Tests on which those differ get a second look."""

from __future__ import annotations

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial
from typing import Any

from ...core.rpc import report_progress
from ...core.supervise import ChildCrashed
from .events import Run
from .forks import Forks
from .heap import Sources
from .limits import TimeLimits
from .names import find_unsteady, number_cases_of, steady_names
from .order import find_needs, merge_reach
from .record import ReachRecorder
from .runner import PytestPlugin
from .selection import members
from .subset import MappedSuite
from .workspace import Workspace

_ERROR = re.compile(r"([\w.]*[A-Z]\w+|.*: error): ")
_LOG_CHARACTERS = 20_000
_BACKWARD_ATTEMPTS = 4
_UNTIMED = TimeLimits(None)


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
    if not unmapped and list(dict.fromkeys(best["map"]["tests"])) != list(first["tests"]):
        unmapped = "its tests have other names or another order in each run"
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
        data["map"] = best["map"] | {"unprobed": sorted(loaded - set(best["probed"])), "needs": {}, "apart": "0"}
        data["map"]["seconds"] = [timings["tests"][name][0] for name in best["map"]["tests"]]
        unmapped = _map_order(workspace, paths, data, best, passing, upset)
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
        "data": data | {"map": None} if unmapped else data,
    }


def _map_order(
    workspace: Workspace, paths: list[str], data: dict[str, Any], forwards: Run, passing: set[str], upset: set[str]
) -> str:
    """Adds to the map what depends on the tests' order or is upset by probes. Returns why it is of no use, if so."""
    test_map, timings = data["map"], data["timings"]
    names = test_map["tests"]

    def among(wanted: Collection[str]) -> int:
        return sum(1 << index for index, name in enumerate(names) if name in wanted)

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
    if backwards.get("map", {}).get("tests") != names:
        return f"its tests cannot be run backwards ({backwards.get('problem', 'their names differ')})"
    test_map |= merge_reach(test_map, backwards["map"])
    test_map["anywhere"] = f"{int(test_map['anywhere'], 16) | among(upset):x}"
    if not (doubtful := among(passing - _passed(backwards) | upset)) or workspace.has_own_build:
        return ""
    with closing(Forks(workspace, MappedSuite.of(paths, passing, data), data["libraries"])) as forks:
        needs = find_needs(names, doubtful, forks.passes_intact, sum(test_map["seconds"]))
        test_map["needs"] = {f"{group:x}": f"{earlier:x}" for group, earlier in needs.items()}
        apart = sum(
            group & among(upset)
            for group, earlier in needs.items()
            if group & among(upset) and not forks.passes_intact(earlier, group)
        )
        if apart:
            return _set_apart(workspace, test_map, apart, timings)
    return ""


def _set_apart(workspace: Workspace, test_map: dict[str, Any], apart: int, timings: dict[str, Any]) -> str:
    """These pass only in a new interpreter."""
    names = [test_map["tests"][index] for index in members(apart)]
    failing = set(names) - _passed(workspace.run_whole(timings, only=names))
    workspace.restore()
    test_map["apart"] = f"{apart:x}"
    needs = ((int(group, 16) & ~apart, earlier) for group, earlier in test_map["needs"].items())
    test_map["needs"] = {f"{group:x}": earlier for group, earlier in needs if group}
    return f"{min(failing)} passes only in a plain run of the whole suite" if failing else ""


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
        recorder = ReachRecorder(sources)
        PytestPlugin(events, limits, partial(drive, recorder)).main(workspace.arguments, recorder)

    if workspace.has_own_build:
        workspace.build(None)
    try:
        run = workspace.fork(child, limits)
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
