from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ci_eval.cli import flags
from ci_eval.errors import EXIT_UNMEASURED

if TYPE_CHECKING:
    from ci_eval.gate.calibration import Calibration
    from ci_eval.results import Spend

_SHOWN_CASES = 20


def command(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The commit to calibrate. Default: the working tree.")
    ] = None,
    target: Annotated[
        float, typer.Option(min=0.001, max=1, metavar="DROP", help="The drop to catch, from 0 to 1.")
    ] = 0.05,
    suite: flags.SuiteFlag = None,
    sandbox: flags.SandboxFlag = None,
    out: flags.OutFlag = flags.DEFAULT_OUT,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    as_json: flags.JsonFlag = False,
) -> int:
    """Run the suites against themselves, to learn how small a drop they can see.

    \b
    Example:
      ci-eval calibrate --target 0.05
    """
    from ci_eval.cache import write_atomically
    from ci_eval.cli.progress import show_progress
    from ci_eval.cli.terminal import say, show_json
    from ci_eval.run.calibrate import calibrate
    from ci_eval.run.request import RunRequest

    flags.claim_out(out)
    request = RunRequest(
        config=config, environ=os.environ, head=base, suites=tuple(suite or ()), sandbox=sandbox, cache=cache, jobs=jobs
    )
    with show_progress() as progress:
        found = calibrate(request, progress, target)
    write_atomically(out / "calibration.json", found.model_dump_json(indent=1).encode() + b"\n")
    if as_json:
        show_json(found.model_dump_json(indent=1))
    else:
        for each in found.suites:
            say("\n  ".join(_describe(each)))
        for name, cause in found.unmeasured.items():
            say(f"{name}: unmeasured. {cause}")
        say(f"Spent {_cost(found.spend)}. The figures are in {out / 'calibration.json'}")
    return EXIT_UNMEASURED if found.unmeasured else 0


def _describe(found: Calibration) -> Iterator[str]:
    from ci_eval.report.numbers import plural, points

    yield f"{found.suite}: {len(found.flaky)} of {plural(found.cases, 'case')} changed between two identical runs."
    yield from (f"flaky: {name}" for name in found.flaky[:_SHOWN_CASES])
    if found.detectable_drop is None:
        yield "It has too few cases for the paired test ever to block."
    else:
        yield f"The smallest drop that the paired test can detect is {points(found.detectable_drop)}."
    yield f"A comparison costs {_cost(found.cost)}, or half that once the base is cached."
    for remedy in found.remedies:
        need = plural(remedy.cases, "case") if remedy.samples == 1 else f"{remedy.samples} times the `samples`"
        yield f"A drop of {points(found.target)} needs {need}, at {_cost(remedy.cost)}."
    if not found.remedies:
        is_met = (found.detectable_drop or 2) <= found.target
        verdict = "is within its reach" if is_met else "is too near the margin to catch; lower `gate.margin`"
        yield f"A drop of {points(found.target)} {verdict}."


def _cost(spend: Spend) -> str:
    from ci_eval.report.numbers import dollars, plural

    return f"{dollars(spend.usd)} ({plural(spend.calls, 'call')})"
