from __future__ import annotations

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ci_eval.cli import flags

if TYPE_CHECKING:
    from ci_eval.cli.holes.targets import ChosenRepositories

command = typer.Typer(
    help="Write and audit files of holes.",
    epilog="\b\nExamples:\n  ci-eval holes generate -n 200\n  ci-eval holes check",
    no_args_is_help=True,
    rich_markup_mode=None,
)


class HoleKind(StrEnum):
    LINE = "line"
    BLOCK = "block"
    FUNCTION = "function"


ProjectFlag = Annotated[Path | None, typer.Option(metavar="DIR", help="A project's folder, in place of a config.")]
SrcFlag = Annotated[str | None, typer.Option(metavar="PATH", help="With --project: its code, from its root.")]
FilterFlag = Annotated[
    str | None, typer.Option("--filter", "-f", metavar="NAMES", help="Only these repositories, separated by commas.")
]
CopyFlag = Annotated[
    list[str] | None,
    typer.Option("--source", metavar="NAME=DIR", help="Use a local copy of a repository of testbed; repeatable."),
]


@command.command()
def generate(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    suite: flags.SuiteFlag = None,
    project: ProjectFlag = None,
    src: SrcFlag = None,
    names: FilterFlag = None,
    holes: Annotated[
        int | None, typer.Option("--holes", "-n", min=1, metavar="N", help="How many for each repository.")
    ] = None,
    kind: Annotated[list[HoleKind] | None, typer.Option(help="What they cut; repeatable.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="In place of the suite's seed.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: the `holes_file`, or holes/NAME.json.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that was not generated here.")] = False,
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
) -> int:
    """Draw holes from a seed, and write those that the tests decide.

    \b
    Examples:
      ci-eval holes generate --suite completion
      ci-eval holes generate --project ../lib --src src/lib -n 50 --kind line --kind function --out lib.json
    """
    from ci_eval.cli.holes.writing import adjusted, generate_files
    from ci_eval.run.request import RunRequest

    targets = _targets(config, suite, project, src).named(names)
    targets = adjusted(targets, seed, holes=holes, kinds=tuple(each.value for each in kind or ()))
    request = RunRequest(config=config, environ=os.environ, sandbox=sandbox, cache=cache, jobs=jobs)
    return generate_files(targets, request, out=out, force=force)


@command.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="Default: every `holes_file`.")] = None,
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    suite: flags.SuiteFlag = None,
    project: ProjectFlag = None,
    src: SrcFlag = None,
    testbed: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A repositories file of testbed, in place of a config.")
    ] = None,
    copies: CopyFlag = None,
    names: FilterFlag = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Drop the flawed holes, and record the place and hash of the others.")
    ] = False,
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    exhaustive: flags.ExhaustiveFlag = False,
) -> int:
    """List the holes that are stale, duplicate, out of range or need no answer.

    Exits 0 if there is none, 1 if there are some, and 3 if a repository could not be tested.

    \b
    Examples:
      ci-eval holes check
      ci-eval holes check lib.json --project ../lib --fix
      ci-eval holes check --testbed crates/testbed/repositories.yaml --filter encode/starlette
    """
    from ci_eval.cli.holes.audit import audit_files
    from ci_eval.cli.holes.targets import from_testbed
    from ci_eval.errors import ConfigError
    from ci_eval.run.request import RunRequest

    if testbed:
        targets, _ = from_testbed(testbed, testbed.parent / "holes", testbed.parent / "repositories", copies or ())
    elif copies:
        raise ConfigError("--source is for the repositories of --testbed; add that flag, or use --project")
    else:
        targets = _targets(config, suite, project, src)
    request = RunRequest(
        config=config, environ=os.environ, sandbox=sandbox, cache=cache, jobs=jobs, exhaustive=exhaustive
    )
    return audit_files(targets.named(names), request, file=file, fix=fix)


def _targets(config: Path, suites: list[str] | None, project: Path | None, src: str | None) -> ChosenRepositories:
    from ci_eval.cli.holes.targets import from_config, from_project
    from ci_eval.errors import ConfigError

    if src and not project:
        raise ConfigError("--src is for --project; in a config, set the source's `src_path`")
    return from_project(project, src) if project else from_config(config, suites or ())
