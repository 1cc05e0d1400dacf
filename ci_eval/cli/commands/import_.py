from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def command(
    format_name: Annotated[
        str,
        typer.Argument(
            metavar="FORMAT",
            help="logs, promptfoo, skill-evals, humaneval, humaneval-infilling, mbpp, multipl-e, spider or bird.",
        ),
    ],
    source: Annotated[Path, typer.Argument(metavar="FILE", help="As it is shipped, gzipped or not.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help="A new .jsonl file, or for promptfoo a config. Logs, promptfoo and skill-evals take a folder.",
        ),
    ],
) -> None:
    """Turn a log of requests, a promptfoo config, a skill's evals or a benchmark into a suite's files.

    \b
    Examples:
      ci-eval import logs requests.jsonl --out evals
      ci-eval import mbpp mbpp.jsonl --out cases/mbpp.jsonl
      ci-eval import promptfoo promptfooconfig.yaml --out evals
    """
    from ci_eval.cli.terminal import say
    from ci_eval.suites.importing import import_file

    for message in import_file(format_name, source, out):
        say(message)
