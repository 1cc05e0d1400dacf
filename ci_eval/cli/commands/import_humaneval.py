from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ci_eval.cli.commands import import_


def command(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="HumanEval-style JSON Lines, gzipped or not.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The cases file to write; it must not exist yet.")] = Path(
        "humaneval.jsonl"
    ),
) -> None:
    """The same as `import humaneval`.

    \b
    Example:
      ci-eval import-humaneval HumanEval.jsonl.gz --out cases/humaneval.jsonl
    """
    import_.command("humaneval", source, out)
