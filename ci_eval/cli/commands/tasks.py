from __future__ import annotations

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ci_eval.cli import flags

command = typer.Typer(
    help="Write and audit tasks for a coding agent.",
    epilog="\b\nExamples:\n  ci-eval tasks generate -n 50\n  ci-eval tasks check tasks",
    no_args_is_help=True,
    rich_markup_mode=None,
)


class KindOfTask(StrEnum):
    FUNCTION = "function"
    BUG = "bug"
    COMMIT = "commit"


class NetworkOfTasks(StrEnum):
    NONE = "none"
    VERIFIER = "verifier"
    ALL = "all"


@command.command()
def generate(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    suite: flags.SuiteFlag = None,
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A project's folder, in place of a config.")
    ] = None,
    src: Annotated[str | None, typer.Option(metavar="PATH", help="The project's code, from its root.")] = None,
    tasks: Annotated[
        int | None, typer.Option("--tasks", "-n", min=1, metavar="N", help="How many for each repository.")
    ] = None,
    kind: Annotated[list[KindOfTask] | None, typer.Option(help="How they are made; repeatable.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="In place of the suite's seed.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each task.")] = Path("tasks"),
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
) -> int:
    """Make tasks from a repository, with no model, and write them in Harbor's layout.

    It takes the `repositories` of the config's agent suites, or else the project in this folder. It overwrites nothing.

    \b
    Examples:
      ci-eval tasks generate -n 50
      ci-eval tasks generate --project ../lib --kind bug --kind commit --out lib-tasks
    """
    from ci_eval.cli.tasks import generate_tasks
    from ci_eval.run.request import RunRequest

    request = RunRequest(
        config=config, environ=os.environ, suites=tuple(suite or ()), sandbox=sandbox, cache=cache, jobs=jobs
    )
    chosen = {"tasks": tasks, "kinds": tuple(each.value for each in kind or ())}
    return generate_tasks(request, project, src, {key: value for key, value in chosen.items() if value}, seed, out)


@command.command()
def check(
    folders: Annotated[
        list[Path] | None, typer.Argument(help="Tasks, or folders of tasks. Default: those of the config.")
    ] = None,
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    suite: flags.SuiteFlag = None,
    network: Annotated[NetworkOfTasks | None, typer.Option(help="In place of the suite's `network`.")] = None,
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
) -> int:
    """List the tasks that are malformed or cannot be run, whose solution fails, or that pass with nothing done.

    Exits 0 if there is none, 1 if there are some, and 3 if one could not be set up.

    \b
    Examples:
      ci-eval tasks check
      ci-eval tasks check tasks/fix-login ../benchmark/tasks
    """
    from ci_eval.cli.tasks import check_tasks
    from ci_eval.run.request import RunRequest

    request = RunRequest(
        config=config, environ=os.environ, suites=tuple(suite or ()), sandbox=sandbox, cache=cache, jobs=jobs
    )
    return check_tasks(request, folders or [], network.value if network else None)
