from __future__ import annotations

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ci_eval.cli import flags
from ci_eval.errors import EXIT_UNMEASURED, ConfigError

if TYPE_CHECKING:
    from ci_eval.study.records import Study


class Phase(StrEnum):
    PILOT = "pilot"
    MAIN = "main"
    ABLATION = "ablation"
    TRANSFER = "transfer"


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The study file.")],
    out: flags.OutFlag = flags.DEFAULT_OUT,
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    shard: flags.ShardFlag = None,
    phase: Annotated[
        list[Phase] | None, typer.Option("--phase", help="Only this phase, after the pilot; repeatable.")
    ] = None,
    source: Annotated[
        list[str] | None, typer.Option("--source", metavar="NAME=DIR", help="Use this copy of a repository.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Say what it can cost, and run nothing.")] = False,
) -> int:
    """Compare the optimizer's strategies over repositories, budgets and seeds. Run it again to resume.

    \b
    Example:
      ci-eval study examples/study/smoke.yml --out study
    """
    from ci_eval.cli.terminal import say
    from ci_eval.config.git import repository_root
    from ci_eval.config.tree import Tree
    from ci_eval.run.progress import LineProgress
    from ci_eval.run.request import RunRequest
    from ci_eval.study.design import load_design
    from ci_eval.study.engine import describe_cost, run_study
    from ci_eval.study.outputs import write_study

    if not file.is_file():
        raise ConfigError(f"there is no file {file}; give a study file, such as examples/study/smoke.yml")
    file = file.resolve()
    root = repository_root(file.parent) or file.parent
    design = load_design(Tree.of_folder(root, "/".join(file.parent.relative_to(root).parts)), file.name)
    request = RunRequest(
        config=file, environ=os.environ, sandbox=sandbox, cache=cache, jobs=jobs, shard=flags.parse_shard(shard)
    )
    copies = dict(map(flags.parse_copy, source or ()))
    say(describe_cost(design))
    if estimate:
        return 0
    flags.claim_out(out)
    progress = LineProgress(lambda line: say(line, error=True))
    outcome = run_study(design, request, out, progress, phases=phase or (), copies=copies)
    write_study(outcome.study, out)
    show_study(outcome.study, out)
    if outcome.stopped:
        say(f"Stopped early: {outcome.stopped}.", error=True)
    return 0 if outcome.went_well else EXIT_UNMEASURED


def show_study(study: Study, out: Path) -> None:
    from ci_eval.cli.terminal import say, show_table
    from ci_eval.study import tables
    from ci_eval.study.outputs import HTML_FILE

    for table in (tables.scores(study, study.budgets[-1]), tables.unfinished(study)):
        if table.rows:
            say(f"\n{table.title}")
            show_table(table.headers, table.rows, labels=table.labels)
    for line in (*study.notes, f"{tables.status(study)} See {out / HTML_FILE}."):
        say(line)
