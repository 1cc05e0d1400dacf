from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from ci_eval.cli import flags
from ci_eval.errors import EXIT_UNMEASURED


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The --out folder of each shard.")],
    out: flags.OutFlag = flags.DEFAULT_OUT,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    as_json: flags.JsonFlag = False,
) -> int:
    """Join the shards of a run or a study, and judge the whole.

    In a checkout of the shards' commit it draws the fresh samples that one machine would, under the same cap.

    \b
    Example:
      ci-eval merge shard-1 shard-2 shard-3
    """
    from ci_eval.cli.commands.study import show_study
    from ci_eval.cli.progress import show_progress
    from ci_eval.cli.terminal import deliver, say, show_json
    from ci_eval.config.git import repository_root
    from ci_eval.results import Report, read_report
    from ci_eval.run.joining import join_shards
    from ci_eval.run.outputs import REPORT_FILE
    from ci_eval.run.request import RunRequest
    from ci_eval.study.merge import is_study, merge_studies
    from ci_eval.study.records import STUDY_FILE

    flags.claim_out(out)
    if any(map(is_study, folders)):
        study = merge_studies(folders, out)
        if as_json:
            show_json((out / STUDY_FILE).read_text())
        else:
            show_study(study, out)
        return 0 if study.is_complete else EXIT_UNMEASURED
    paths = [folder if folder.is_file() else folder / REPORT_FILE for folder in folders]
    for path in paths:
        if not path.exists():
            say(f"There is no {path}.", error=True)

    def request(merged: Report) -> RunRequest:
        config = (repository_root(Path.cwd()) or Path.cwd()) / merged.config
        return RunRequest(config=config, environ=os.environ, base=merged.base, cache=cache, jobs=jobs)

    with show_progress() as progress:
        report = join_shards([(path.parent, read_report(path)) for path in paths if path.exists()], request, progress)
    deliver(report, out, as_json=as_json)
    return report.exit_code
