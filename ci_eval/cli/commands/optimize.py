from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from ci_eval.cli import flags

_Ids = list[str] | None


def command(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="The project's folder.")],
    src: Annotated[str | None, typer.Option(metavar="PATH", help="The code to test, from PROJECT. Guessed.")] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="frugal, bandit, ucb, ppo, bayes, genetic, or b0 to b3.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="Time after set-up. Default: 5.")] = None,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="Batches for each module. Alone, it gives a run that replays.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes all that is drawn at random.")] = 0,
    existing_tests: Annotated[
        bool, typer.Option("--existing-tests", help="Write only what the project's own tests lack.")
    ] = False,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Aim only at lines changed since REF that the tests miss.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also ask this entry of the config's models.")
    ] = None,
    config: Annotated[
        Path, typer.Option(metavar="FILE", help="For the project's set-up keys, --model and the budget.")
    ] = flags.DEFAULT_CONFIG,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="An earlier run's policy.json.")] = None,
    confirm: Annotated[_Ids, typer.Option(metavar="ID", help="Mark a suspected bug as real, and stop.")] = None,
    dismiss: Annotated[_Ids, typer.Option(metavar="ID", help="Mark a suspected bug as none, and stop.")] = None,
    sandbox: flags.SandboxFlag = None,
    out: flags.OutFlag = flags.DEFAULT_OUT,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    exhaustive: flags.ExhaustiveFlag = False,
    as_json: flags.JsonFlag = False,
) -> int:
    """Write tests for a Python or Maven project, into tests/ under --out.

    \b
    Examples:
      ci-eval optimize . --src src/dates --minutes 2
      ci-eval optimize . --src src/dates --existing-tests --model coder
      ci-eval optimize . --base origin/main
      ci-eval optimize . --dismiss 3f2a9c1b7d40
    """
    from ci_eval.cli import terminal
    from ci_eval.cli.optimize.changes import changed_lines, describe_unmeasured
    from ci_eval.cli.optimize.config import command_line, make_config, project_folder
    from ci_eval.cli.optimize.delivery import deliver
    from ci_eval.cli.optimize.marking import mark_bugs
    from ci_eval.cli.progress import show_progress
    from ci_eval.results import Report, Verdict
    from ci_eval.run.engine import evaluate
    from ci_eval.run.request import RunRequest
    from ci_eval.suites.optimizer.evaluator import NothingToAimAt

    if confirm or dismiss:
        mark_bugs(project, confirm or [], dismiss or [])
        return 0
    keys = {"strategy": strategy, "minutes": minutes, "iterations": iterations, "seed": seed, "model": model}
    lines = None if base is None else changed_lines(project_folder(project), base)
    made = make_config(
        project,
        src,
        keys | {"lines": lines},
        existing_tests or base is not None,
        config if model or config != flags.DEFAULT_CONFIG or config.is_file() else None,
        policy,
        out,
    )
    request = RunRequest(
        config=config,
        environ=os.environ,
        sandbox=sandbox,
        cache=cache,
        jobs=jobs,
        exhaustive=exhaustive,
        may_lose_model=bool(model),
    )
    flags.claim_out(out)
    try:
        with show_progress() as progress:
            report = evaluate(made, request, progress)
    except NothingToAimAt:
        note = f"No function under test has changed since {base}, so there is nothing to write."
        note = " ".join([note, *describe_unmeasured(lines or (), [])])
        if as_json:
            terminal.show_json(Report(verdict=Verdict.SKIPPED, notes=(note,)).model_dump_json())
        else:
            terminal.say(note)
        return 0
    report = report.model_copy(update={"command": command_line(project, src, keys | {"base": base}, existing_tests)})
    deliver(report, project, out, as_json=as_json, changed=lines)
    if as_json:
        terminal.show_json(report.model_dump_json())
    return report.exit_code
