"""Runs one pytest file against a generated program."""

from __future__ import annotations

from typing import Any

import pytest


class ResultRecorder:
    """A test counts only once it has been seen to pass, so skipping it or ending early is a failure."""

    def __init__(self, case: dict[str, Any]) -> None:
        self.passed: set[str] = set()
        self.problems: dict[str, str] = {}
        self.collected: list[str] = []
        self._case = case

    @pytest.fixture
    def case(self) -> dict[str, Any]:
        return self._case

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.collected.append(report.nodeid)
            self.problems[report.nodeid] = _summary(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self.problems.setdefault(report.nodeid, _summary(report))
        elif report.when == "call":
            self.passed.add(report.nodeid)


def run_tests(path: str, case: dict[str, Any]) -> dict[str, str | None]:
    """What went wrong with each test, or None."""
    recorder = ResultRecorder(case)
    pytest.main([path, "-q", "--tb=short", "--no-header", "--rootdir=.", "-p", "no:cacheprovider"], plugins=[recorder])
    return {
        test.partition("::")[2] or "importing": recorder.problems.get(test)
        or (None if test in recorder.passed else "it did not run")
        for test in recorder.collected
    }


def _summary(report: pytest.CollectReport | pytest.TestReport) -> str:
    if report.skipped:
        return "it was skipped"
    errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
    return (errors[0 if isinstance(report, pytest.TestReport) else -1] if errors else "it failed")[:300]
