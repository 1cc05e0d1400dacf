"""Runs one side against itself."""

from __future__ import annotations

from dataclasses import replace

from ci_eval.gate.calibration import Calibration, calibrate_suite
from ci_eval.gate.judge import allowance
from ci_eval.results import Record, Spend, Verdict
from ci_eval.run.engine import run_sides
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.sides import read_sides


class Calibrations(Record):
    spend: Spend
    suites: tuple[Calibration, ...]
    unmeasured: dict[str, str]  # suite -> cause


def calibrate(request: RunRequest, progress: Progress, target: float) -> Calibrations:
    sides = read_sides(request)
    twice = replace(sides, base=sides.head, base_commit=sides.head_commit)
    report = run_sides(twice, replace(request, draw="calibration"), progress)
    measured = [suite for suite in report.suites if suite.measured and suite.verdict is not Verdict.UNMEASURED]
    rules = [suite.gate for suite in report.suites]
    return Calibrations(
        spend=report.spend,
        suites=tuple(calibrate_suite(suite, allowance(suite.gate, rules), target) for suite in measured),
        unmeasured={suite.name: suite.cause for suite in report.suites if suite not in measured},
    )
