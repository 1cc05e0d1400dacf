"""Runs one side against itself."""

from __future__ import annotations

from dataclasses import replace

from ci_eval.gate.calibration import Calibration, calibrate_suite
from ci_eval.gate.checks import SuiteGate
from ci_eval.results import Record, Spend, Verdict
from ci_eval.run.engine import run_configs
from ci_eval.run.plan.configs import read_configs
from ci_eval.run.plan.planned import Heading
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.sharing import Sharing


class Calibrations(Record):
    spend: Spend
    suites: tuple[Calibration, ...]
    unmeasured: dict[str, str]  # suite -> cause


def calibrate(request: RunRequest, progress: Progress, target: float) -> Calibrations:
    configs = read_configs(request)
    twice = replace(configs, base=configs.head, base_commit=configs.head_commit)
    report = run_configs(twice, replace(request, draw="calibration"), progress)
    measured = [suite for suite in report.suites if suite.measured and suite.verdict is not Verdict.UNMEASURED]
    sharing = Sharing({number: Heading.of(suite) for number, suite in enumerate(report.suites)})
    gates = [SuiteGate(suite.gate, sharing.allowance(Heading.of(suite)), suite.measured) for suite in measured]
    return Calibrations(
        spend=report.spend,
        suites=tuple(calibrate_suite(suite, gate, target) for suite, gate in zip(measured, gates, strict=True)),
        unmeasured={suite.name: suite.cause for suite in report.suites if suite not in measured},
    )
