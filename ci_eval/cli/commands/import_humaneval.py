from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def command(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="HumanEval-style JSON Lines, gzipped or not.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The cases file to write; it must not exist yet.")] = Path(
        "humaneval.jsonl"
    ),
) -> None:
    """Turn HumanEval-style tasks into the cases of a codegen suite.

    \b
    Example:
      ci-eval import-humaneval HumanEval.jsonl.gz --out cases/humaneval.jsonl
    """
    import json

    from ci_eval.cache import write_atomically
    from ci_eval.cli.terminal import say
    from ci_eval.config.document import MAX_BYTES
    from ci_eval.errors import ConfigError
    from ci_eval.report.numbers import plural
    from ci_eval.suites.codegen.humaneval import convert

    if out.suffix != ".jsonl":
        raise ConfigError(f"--out is {out}, and the cases are JSON Lines; give a name that ends in .jsonl")
    if out.exists():
        raise ConfigError(f"{out} exists; remove it, or give another name with --out")
    try:
        with source.open("rb") as file:
            cases = convert(file.read(MAX_BYTES + 1), str(source))
    except OSError as error:
        raise ConfigError(f"cannot read {source}: {error.strerror}; check the path") from error
    write_atomically(out, "".join(json.dumps(case) + "\n" for case in cases).encode())
    say(f"Wrote {plural(len(cases), 'case')} to {out}. Name it under `cases` in a suite of `kind: codegen`.")
