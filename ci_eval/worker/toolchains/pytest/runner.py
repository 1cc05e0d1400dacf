"""The pytest plugin through which every route runs tests, so that all time, seed and report them alike."""

from __future__ import annotations

import gc
import json
import linecache
import os
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import pytest

from ...core.supervise import report_crash, write_all
from .limits import TimeLimits
from .names import steady_names
from .plain_options import PlainOptions

_LOGGED_FAILURES = 3
# Collecting tests makes many objects and next to no garbage.
_COLLECTING_THRESHOLD = 200_000
_USUAL_THRESHOLD = gc.get_threshold()[0]
_ARGUMENTS = ("-q", "--tb=native", "--continue-on-collection-errors", "-p", "no:randomly", "-p", "no:sugar")


class PytestPlugin(PlainOptions):
    """Calls `drive` with the collected tests in place of pytest's own loop, and then ends the process."""

    def __init__(self, events: int, limits: TimeLimits, drive: Callable[[PytestPlugin, list[Any]], None]) -> None:
        self.events = events
        self.logs_left = _LOGGED_FAILURES
        self._limits = limits
        self._drive = drive
        self._root = os.getcwd()
        self._pid = os.getpid()
        self._names: dict[int, str] = {}
        self._passed = self._is_in_test = False
        self._detail = self._log = ""
        self._seconds = 0.0

    def main(self, arguments: Sequence[str], *plugins: object) -> NoReturn:
        self._limit(self._limits.cpu(None))
        random.seed(0)
        gc.set_threshold(_COLLECTING_THRESHOLD)
        sys.argv[1:] = arguments
        cache = f"cache_dir={os.environ['TMPDIR']}/pytest-of-cache"
        try:
            pytest.main([*_ARGUMENTS, "-o", cache, *arguments], plugins=[self, *plugins])
        except BaseException:
            traceback.print_exc()
        leave()

    def adopt(self, events: int) -> None:
        """Go on in a fork."""
        self.events, self._pid = events, os.getpid()

    def emit(self, **event: object) -> None:
        if os.getpid() != self._pid:  # a test forked, and its child came back here
            os._exit(0)
        write_all(self.events, json.dumps(event).encode() + b"\n")

    def name(self, item: Any) -> str:
        return self._names[id(item)]

    def run(self, item: Any, following: Any) -> bool:
        name = self.name(item)
        self.emit(start=name)
        self._passed, self._detail, self._log, self._seconds = False, "", "", 0.0
        # pytest's own account of a failure parses the test's whole file, which costs more than most tests.
        item.repr_failure = item._repr_failure_py = self._explain
        vars(item).setdefault("location", (name.partition("::")[0], None, item.name))  # pytest would search the file
        random.seed(name)  # an answer that is right by luck must be so on every route
        self._limit(self._limits.cpu(name))
        wall, cpu = time.perf_counter(), time.process_time()
        self._is_in_test = True
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        self._is_in_test = False
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        self._limit(0)
        passed = self._passed and not self._detail
        self.emit(done=name, passed=passed, detail=self._detail, log=self._log, times=[self._seconds, wall, cpu])
        return passed

    def run_all(self, items: Sequence[Any], wanted: Callable[[Any, bool], bool]) -> bool:
        """`wanted` is told of each result, and says whether to go on. Returns whether it always did."""
        pairs = zip(items, [*items[1:], None], strict=False)
        return all(wanted(item, self.run(item, following)) for item, following in pairs)

    def run_until(self, items: Sequence[Any], stop_at: frozenset[str]) -> None:
        """Up to the first of `stop_at` that fails. If some of those are not there, it sends them as "absent"."""
        if absent := stop_at - set(map(self.name, items)):
            self.emit(absent=sorted(absent))
        else:
            self.run_all(items, lambda item, passed: passed or self.name(item) not in stop_at)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.emit(uncollected=report.nodeid, log=str(report.longrepr)[-2000:])

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        self._seconds += 0 if is_subtest else report.duration
        if report.failed:
            self._detail = self._detail or str(report.longrepr)[:300] or "failed"
        elif is_subtest:
            pass
        elif report.skipped or hasattr(report, "wasxfail"):
            self._detail = self._detail or ("marked as failing" if hasattr(report, "wasxfail") else "skipped")
        elif report.when == "call":
            self._passed = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> NoReturn:
        self._limit(0)
        names = steady_names(str(item.nodeid).replace(self._root, "") for item in session.items)
        self._names = dict(zip(map(id, session.items), names, strict=True))
        for item in session.items:
            _stop_at_first_counterexample(getattr(item, "function", None))
        # Nobody reads its progress. It cannot be unregistered, as failed assertions need its writer.
        with suppress(AttributeError, ValueError):
            reporter = session.config.pluginmanager.getplugin("terminalreporter")
            for hook in ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish"):
                getattr(session.config.hook, hook)._remove_plugin(reporter)
        # Forks then share these objects' pages, and a collection of garbage during a test is quick.
        gc.freeze()
        if gc.get_threshold()[0] == _COLLECTING_THRESHOLD:
            gc.set_threshold(_USUAL_THRESHOLD)
        self.emit(collected=time.process_time())
        try:
            self._drive(self, session.items)
        except Exception:
            if not self._is_in_test:  # pytest would only print it, and the answer would get the blame
                report_crash(self.events)
            raise
        self.emit(end=True)
        leave()

    def _explain(self, failure: Any, style: object = None) -> str:
        error = failure.value
        if isinstance(error, MemoryError):  # under another sandbox the kernel would have ended the process
            self.emit(fatal="ran out of memory")
            os._exit(1)
        if self.logs_left > 0 and not self._log:
            self.logs_left -= 1
            with suppress(Exception):
                self._log = _traceback_for_log(error, failure.tb)
        try:
            return f"{type(error).__name__}: {error}".rstrip(": ")[:300]
        except Exception:
            return type(error).__name__

    def _limit(self, seconds: float) -> None:
        # With no handler, the signal ends the process even inside a loop in C.
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _traceback_for_log(error: BaseException, frames: Any) -> str:
    """It leaves no source in memory, where a later test could read it unseen."""
    known = set(linecache.cache)
    try:
        return "".join(traceback.format_exception(type(error), error, frames, limit=-4))[-3000:]
    finally:
        for filename in linecache.cache.keys() - known:
            del linecache.cache[filename]


def _stop_at_first_counterexample(test: Any) -> None:
    """Hypothesis would go on to shrink it, which changes no verdict and can outlast the test's time limit."""
    if settings := getattr(test, "_hypothesis_internal_use_settings", None):
        phases = [each for each in settings.phases if each.name not in ("shrink", "explain")]
        test._hypothesis_internal_use_settings = type(settings)(settings, phases=phases, report_multiple_bugs=False)


def leave() -> NoReturn:
    """Without pytest's summary, and without waiting for threads that a test left."""
    with suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(0)
