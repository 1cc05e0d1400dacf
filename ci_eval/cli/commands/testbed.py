from __future__ import annotations

import os
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ci_eval.cli import flags
from ci_eval.cli.commands.holes import CopyFlag, FilterFlag

_HOME = Path("crates/testbed")
_BUILT_SERVER = Path("target/release/llm-ls")


class AnswerSource(StrEnum):
    MODEL = "model"
    ORIGINAL = "original"
    EMPTY = "empty"


def command(
    api_token: Annotated[
        str | None,
        typer.Option("--api-token", "-a", metavar="TOKEN", help="Default: $CI_EVAL_API_TOKEN, or the saved one."),
    ] = None,
    names: FilterFlag = None,
    generate: Annotated[
        bool, typer.Option("--generate-holes", "-g", help="Overwrite the holes files, and exit.")
    ] = False,
    holes_folder: Annotated[
        Path, typer.Option("--holes-dir-path", "-H", metavar="DIR", help="Holds the holes files.")
    ] = _HOME / "holes",
    count: Annotated[int, typer.Option("--holes-per-repo", "-n", min=1, metavar="N", help="With -g.")] = 100,
    server: Annotated[
        Path | None,
        typer.Option("--llm-ls-bin-path", "-l", metavar="FILE", help=f"Default: {_BUILT_SERVER}, or else a release."),
    ] = None,
    parallel: Annotated[
        int, typer.Option("--parallel-hole-completions", "-p", min=1, metavar="N", help="Completions in flight.")
    ] = 8,
    sources_folder: Annotated[
        Path, typer.Option("--repos-dir-path", "-R", metavar="DIR", help="Holds the local sources.")
    ] = _HOME / "repositories",
    file: Annotated[
        Path, typer.Option("--repos-file-path", "-r", metavar="FILE", help="The repositories file.")
    ] = _HOME / "repositories.yaml",
    version: Annotated[bool, typer.Option("--version", "-V", help="Show the version.")] = False,
    backend: Annotated[str | None, typer.Option(metavar="NAME", help="In place of the file's `backend`.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="In place of the file's `url`.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="In place of the file's `model`.")] = None,
    answer: Annotated[
        AnswerSource, typer.Option(help="`original` and `empty` ask no model, and give the best and the worst score.")
    ] = AnswerSource.MODEL,
    copies: CopyFlag = None,
    seed: Annotated[int, typer.Option(metavar="N", help="With -g.")] = 0,
    sandbox: flags.SandboxFlag = None,
    out: flags.OutFlag = flags.DEFAULT_OUT,
    cache: flags.CacheFlag = None,
    jobs: flags.JobsFlag = None,
    exhaustive: flags.ExhaustiveFlag = False,
) -> int:
    """Run the files of llm-ls's testbed unchanged, and write its results.json.

    \b
    Examples:
      ci-eval testbed --filter encode/starlette --backend openai --url http://127.0.0.1:8080
      ci-eval testbed --answer original
      ci-eval testbed -g -n 50
    """
    from ci_eval import __version__
    from ci_eval.cli.holes.llm_ls import llm_ls_model
    from ci_eval.cli.holes.targets import from_testbed
    from ci_eval.cli.holes.testbed import run_testbed
    from ci_eval.cli.holes.writing import adjusted, generate_files
    from ci_eval.run.request import RunRequest

    if version:
        typer.echo(f"ci-eval {__version__}")
        return 0
    server = server or (_BUILT_SERVER if _BUILT_SERVER.exists() else None)
    targets, testbed = from_testbed(file, holes_folder, sources_folder, copies or (), [server] if server else [])
    targets = targets.named(names)
    request = RunRequest(
        config=Path(file.name),
        environ=os.environ,
        sandbox=sandbox,
        cache=cache,
        jobs=jobs,
        exhaustive=exhaustive,
        use_reference=answer is AnswerSource.ORIGINAL,
    )
    if generate:
        return generate_files(adjusted(targets, seed, holes=count), request, out=None, force=True)
    flags.claim_out(out)
    if answer is not AnswerSource.MODEL:
        return run_testbed(targets, None, request, out)
    overrides: dict[str, Any] = {"backend": backend, "url": url, "model": model, "concurrency": parallel}
    overrides["path"] = server and targets.relative(server)
    entry, environ = llm_ls_model(testbed, targets, overrides, api_token, os.environ)
    return run_testbed(targets, entry, replace(request, environ=environ), out)
