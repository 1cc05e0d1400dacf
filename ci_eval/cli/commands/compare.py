from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ci_eval.cli import flags


def command(
    base: Annotated[Path, typer.Argument(metavar="A.json", help="The report that stands for the base.")],
    head: Annotated[Path, typer.Argument(metavar="B.json", help="The report that stands for the change.")],
    out: flags.OutFlag = flags.DEFAULT_OUT,
    as_json: flags.JsonFlag = False,
) -> int:
    """Judge two reports against each other.

    \b
    Example:
      ci-eval compare before/report.json after/report.json
    """
    from ci_eval.cli.terminal import deliver
    from ci_eval.results import read_report
    from ci_eval.run.compare import compare_reports

    report = compare_reports(read_report(base), read_report(head))
    flags.claim_out(out)
    deliver(report, out, as_json=as_json)
    return report.exit_code
