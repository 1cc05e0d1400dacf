from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ci_eval.cli import flags


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The --out folder of each shard.")],
    out: flags.OutFlag = flags.DEFAULT_OUT,
    as_json: flags.JsonFlag = False,
) -> int:
    """Join the shards of a run or a study, and judge the whole.

    \b
    Example:
      ci-eval merge shard-1 shard-2 shard-3
    """
    from ci_eval.cli.terminal import deliver, say
    from ci_eval.report.outputs import REPORT_FILE
    from ci_eval.results import read_report
    from ci_eval.run.shards import merge_reports

    flags.claim_out(out)
    paths = [folder if folder.is_file() else folder / REPORT_FILE for folder in folders]
    for path in paths:
        if not path.exists():
            say(f"There is no {path}.", error=True)
    report = merge_reports([read_report(path) for path in paths if path.exists()])
    deliver(report, out, as_json=as_json)
    return report.exit_code
