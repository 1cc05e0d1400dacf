"""Collects the project's own tests with the arguments that a holes suite gives pytest."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import pytest

from ...core.restore import RestorePoint
from ...services.running import Services
from ...toolchains.pytest.names import number_cases_of, steady_names
from .harness import Runnable, Spec, collection_errors, last_error, runner, under_pytest
from .limits import in_child, unconfined
from .subject import CodeUnderTest
from .tracing import Trace

T = TypeVar("T")

_MAX_LOG = 4000


class OwnTests:
    def __init__(self, subject: CodeUnderTest, arguments: Sequence[str], services: Services) -> None:
        self._services = services
        self._subject = subject
        self._arguments = arguments
        self._restore_point: RestorePoint | None = None

    @cached_property
    def collected(self) -> dict[str, Any]:
        """Their `names`, the error of each file or folder that is `unloaded`, and any `problem` that stopped pytest.

        `lines` are those of the code under test that ran meanwhile.
        """

        def work() -> dict[str, Any]:
            log, codes, trace = io.StringIO(), list[int](), Trace(self._subject.offsets)
            with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log), trace:
                names = self._under_pytest(list, codes.append)
            # A conftest.py that does not load, or an unknown option, ends pytest before it collects.
            has_started = codes[0] in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) or names
            problem = "" if has_started or collection_errors else last_error(log.getvalue())
            return {
                "names": names,
                "lines": sorted({line for _, line in trace.arcs}),
                "unloaded": collection_errors,
                "problem": problem,
                "log": log.getvalue()[-_MAX_LOG:],
            }

        return in_child(work) or {"problem": "they end the interpreter while they are collected"}

    def with_runnables(self, specs: Sequence[Spec], action: Callable[[list[Runnable]], T]) -> T | None:
        """As `harness.with_runnables`."""

        def act(items: dict[str, pytest.Item]) -> T:
            # What a conftest.py has set or built belongs to the state that tests start from.
            self._subject.keep_state()
            self._subject.find_live_functions()
            folders = [self._subject.top, *os.environ["CI_EVAL_TEMP"].split(":")]
            self._restore_point = RestorePoint(folders, skip=[sys.prefix])
            return action([runner([items[spec["node"]]] if spec["node"] in items else [], "") for spec in specs])

        return in_child(lambda: self._under_pytest(act))

    def clean_up(self) -> None:
        """After a fork that ran some. A test that met what an earlier run left would fail, and pass for a kill."""
        if self._restore_point:
            self._restore_point.restore()
            self.start_services()

    def start_services(self) -> None:
        """With the data that set-up left. Those that ran before have ended with the last fork."""
        self._services.release()
        with unconfined():
            self._services.start(waits=False)

    def _under_pytest(
        self, action: Callable[[dict[str, pytest.Item]], T], on_exit: Callable[[int], None] = lambda code: None
    ) -> T:
        def by_name(items: list[pytest.Item]) -> T:
            # An id may hold the time or an address.
            number_cases_of([item.nodeid.partition("[")[0] for item in items if "[" in item.nodeid])
            return action(dict(zip(steady_names(item.nodeid for item in items), items, strict=True)))

        self.start_services()
        sys.path.append(os.getcwd())  # as `python -m pytest` has it
        os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")
        cache = f"cache_dir={os.environ['TMPDIR']}/pytest-of-cache"
        return under_pytest(["-o", cache, *self._arguments], by_name, on_exit)
