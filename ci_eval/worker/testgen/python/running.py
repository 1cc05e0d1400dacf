"""Runs candidate tests, each in a fork of its own, and says how each ended and what it reached."""

from __future__ import annotations

import time
import traceback
from collections.abc import Sequence
from functools import partial
from typing import Any
from unittest import SkipTest

import pytest

from .failures import describe, examine, short_hash
from .harness import Runnable, Spec, load, with_runnables
from .limits import TimedOut, attempt, from_child, in_child
from .own_tests import OwnTests
from .repair import repair
from .subject import CodeUnderTest
from .tracing import Trace

TEST_SECONDS = 5
# Each of the project's tests pays for all its fixtures, those of the session too.
_OWN_TEST_SECONDS = 60
# A model's property that fails sooner than this was a guess; one that held so long and then broke may be a bug.
_CONVINCING_EXAMPLES = 10


def run_tests(subject: CodeUnderTest, own: OwnTests, specs: Sequence[Spec]) -> list[dict[str, Any]]:
    def run_alone(spec: Spec, runnable: Runnable) -> dict[str, Any] | None:
        run = in_child(partial(_run, subject, spec, runnable))
        own.clean_up()
        return run

    def run_each(runnables: list[Runnable]) -> list[dict[str, Any] | None]:
        pairs = list(zip(some, runnables, strict=True))
        if some[0].get("route"):  # in one process, as they share a database that is slow to make
            own.start_services()
            return [_run(subject, *pair) for pair in pairs]
        # A worker is slow to fork, and the search has already seen its tests leave nothing behind.
        shared = pairs if some[0]["searched"] else []
        runs = list(from_child(lambda: (_run(subject, *pair) for pair in shared))) if shared else []
        passed = {number: run for number, run in enumerate(runs) if run["status"] == "passed"}
        return [passed.get(number) or run_alone(*pair) for number, pair in enumerate(pairs)]

    results: dict[str, dict[str, Any] | None] = {}
    pending = by_harness(specs)
    while pending:
        some = pending.pop()
        if found := (own.with_runnables if "node" in some[0] else with_runnables)(some, run_each):
            results.update(zip((spec["key"] for spec in some), found, strict=True))
        elif len(some) > 1:  # one of them ended the process while it was being loaded
            pending += [some[: len(some) // 2], some[len(some) // 2 :]]
    return [results.get(spec["key"]) or {"status": "broken", "error": "it ended the interpreter"} for spec in specs]


def by_harness(specs: Sequence[Spec]) -> list[list[Spec]]:
    """In groups that can be loaded together, the cheapest to run first."""
    groups: list[list[Spec]] = [[], [], [], [], []]
    for spec in specs:
        needs_project = 4 if "node" in spec else 3 if spec.get("route") else 0
        groups[needs_project or (0 if spec["searched"] else 1 if spec["direct"] else 2)].append(spec)
    return [group for group in groups if group]


def _run(subject: CodeUnderTest, spec: Spec, runnable: Runnable) -> dict[str, Any]:
    if not spec.get("route"):  # whose fixtures do that, and may have set state for the whole session
        subject.state.restore()
    trace = Trace(subject.offsets)
    trace.follow_threads()
    held = _count_examples(runnable)

    def traced() -> None:
        with trace:
            runnable()

    started, processes = time.process_time(), subject.guard.processes
    error = attempt(traced, _seconds_for(spec))
    seconds = time.process_time() - started
    if not error and "full" in spec:
        # A property is scored on its written examples alone, as those that Hypothesis draws vary with its version.
        error = attempt(load(spec["full"], spec["name"]), 4 * TEST_SECONDS)
    if error:
        return _failed(subject, spec, error, held[0])
    arcs = trace.arcs
    lines, branches = subject.measure(arcs)
    calls = {(line, frozenset(steps)) for line, steps in trace.calls}
    return {
        "status": "passed",
        "lines": sorted(lines),
        "branches": sorted(branches),
        "paths": sorted({(subject.function_at(line), short_hash(str(sorted(steps)))) for line, steps in calls}),
        "reach": frozenset(line for _, line in arcs),
        "seconds": seconds,
        "starts_process": subject.guard.processes > processes,
    }


def _seconds_for(spec: Spec) -> float:
    return _OWN_TEST_SECONDS if "node" in spec or spec.get("route") else TEST_SECONDS


def _failed(subject: CodeUnderTest, spec: Spec, error: BaseException, held: int) -> dict[str, Any]:
    if isinstance(error, TimedOut):
        return {"status": "broken", "error": f"it did not end within {_seconds_for(spec)} seconds"}
    while inner := getattr(error, "exceptions", None):
        error = inner[0]
    result: dict[str, Any] = {"status": "broken", "error": describe(error), "place": _place(subject, spec, error)}
    failure = examine(error, subject)
    if "node" in spec:
        return result | {"is_skipped": isinstance(error, pytest.skip.Exception | pytest.xfail.Exception | SkipTest)}
    # A test of routes may fail in a fixture instead, which says nothing of the bug.
    if spec.get("suspect") and (not spec.get("route") or failure.trace == spec["suspect"]):
        return result | {"status": "crashed", "trace": spec["suspect"]}
    if spec.get("route"):
        return result
    # In a package the search takes the inputs over, and it knows whether they are of a documented kind.
    if failure.is_suspect(typed=False) and not subject.is_package:
        return result | {"status": "crashed", "trace": failure.trace}
    if isinstance(error, AssertionError | pytest.fail.Exception) and not failure.inside:
        if held >= _CONVINCING_EXAMPLES:
            return result | {
                "status": "crashed",
                "trace": short_hash(f"{subject.files[0].name} property {spec['name']}"),
            }
        result["status"] = "wrong"
    subject.state.restore()
    # The search guesses nothing, so a value that differs from the one it saw depends on where the test runs.
    return result | {"repaired": repair(spec) if spec["direct"] and not spec["searched"] else None}


def _place(subject: CodeUnderTest, spec: Spec, error: BaseException) -> str:
    frames, lines = traceback.extract_tb(error.__traceback__), spec.get("source", "").split("\n")
    in_test = [each.lineno or 1 for each in frames if each.filename == "<test>" or "test_candidate_" in each.filename]
    found = [lines[number - 1].strip() for number in in_test[-1:] if number <= len(lines)]
    found += [f"in {each.name}: {each.line}" for each in frames if each.filename.startswith(subject.package)][-1:]
    return "\n".join(each[:200] for each in found)


def _count_examples(runnable: Any) -> list[int]:
    """A cell that will hold how many examples a Hypothesis test passed before its first failure."""
    held = [0]
    if handle := getattr(runnable, "hypothesis", None):
        inner, failed = handle.inner_test, []

        def counting(*arguments: Any, **keywords: Any) -> None:
            try:
                inner(*arguments, **keywords)
            except AssertionError:
                failed.append(True)
                raise
            held[0] += not failed

        counting.__dict__.update(vars(inner))
        handle.inner_test = counting
    return held
