from __future__ import annotations

import os
import uuid
from dataclasses import replace
from typing import Annotated

import typer

from ci_eval.cli import flags
from ci_eval.errors import ConfigError


def command(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    base: Annotated[str | None, typer.Option(metavar="REF", help="The commit to compare with.")] = None,
    suite: flags.SuiteFlag = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this case, with its full log and requests; repeatable.")
    ] = None,
    sandbox: flags.SandboxFlag = None,
    out: flags.OutFlag = flags.DEFAULT_OUT,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    exhaustive: flags.ExhaustiveFlag = False,
    shard: flags.ShardFlag = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="Judge each case's known good answer, to check the suite itself.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ask the model again for the working tree, in place of cached replies.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would run and why, its prompts and its worst-case cost.")
    ] = False,
    as_json: flags.JsonFlag = False,
) -> int:
    """Evaluate the working tree, and compare it with a base.

    Exits 0 if nothing blocks, 1 for a regression, 2 for bad input and 3 if it could not measure.

    \b
    Examples:
      ci-eval run
      ci-eval run --base origin/main
      ci-eval run --base origin/main --suite csv-to-json --case quoted-commas
    """
    from ci_eval.cli import terminal
    from ci_eval.cli.progress import show_progress
    from ci_eval.run.engine import run
    from ci_eval.run.outputs import SHARD_CACHE_FILE
    from ci_eval.run.request import FRESH_PREFIX, RunRequest

    request = RunRequest(
        config=config,
        environ=os.environ,
        base=base,
        suites=tuple(suite or ()),
        cases=tuple(case or ()),
        sandbox=sandbox,
        cache=cache,
        jobs=jobs,
        exhaustive=exhaustive,
        use_reference=reference,
        shard=flags.parse_shard(shard),
        shard_cache=out / SHARD_CACHE_FILE,
    )
    if fresh and request.shard:
        raise ConfigError("shards have to agree on their samples; give `--fresh` or `--shard`, not both")
    if fresh:
        request = replace(request, draw=FRESH_PREFIX + uuid.uuid4().hex)
    if dry_run:
        from ci_eval.cli.dry_run import show_dry_run

        return show_dry_run(request, as_json=as_json)
    flags.claim_out(out)
    with show_progress() as progress:
        report = run(request, progress)
    if case and not as_json:
        terminal.show_cases(report)
    terminal.deliver(report, out, as_json=as_json)
    return report.exit_code
