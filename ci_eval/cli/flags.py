"""Flags that several commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ci_eval.config.sandboxes import SANDBOXES
from ci_eval.errors import ConfigError

if TYPE_CHECKING:
    from ci_eval.results import Shard

DEFAULT_CONFIG = Path("ci-eval.yml")
DEFAULT_OUT = Path("ci-eval-out")


if TYPE_CHECKING:
    SandboxKind = str
else:
    SandboxKind = StrEnum("SandboxKind", list(SANDBOXES))


ConfigFlag = Annotated[Path, typer.Option("--config", metavar="FILE", help="The config file.")]
OutFlag = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the results are written.")]
CacheFlag = Annotated[
    Path | None,
    typer.Option("--cache", metavar="DIR", help="Where replies and results are kept. Default: .ci-eval-cache."),
]
SandboxFlag = Annotated[
    SandboxKind | None, typer.Option("--sandbox", help="Where code runs. `process` does not isolate it.")
]
JobsFlag = Annotated[
    int | None,
    typer.Option("--jobs", min=1, metavar="N", help="Jobs that run at once. Default: one for each core, or 8 pods."),
]
SuiteFlag = Annotated[list[str] | None, typer.Option("--suite", metavar="NAME", help="Only this suite; repeatable.")]
ExhaustiveFlag = Annotated[bool, typer.Option("--exhaustive", help="Turn every shortcut off.")]
ShardFlag = Annotated[
    str | None, typer.Option("--shard", metavar="I/N", help="Run part I of N, from 1; `ci-eval merge` joins them.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else, on stdout.")]


def parse_shard(text: str | None) -> Shard | None:
    from ci_eval.results import Shard

    return None if text is None else Shard.read(text, "--shard")


def parse_copy(text: str) -> tuple[str, Path]:
    name, _, folder = text.partition("=")
    if not folder or not Path(folder).is_dir():
        raise ConfigError(f"--source is {text!r}; give a repository's name and a folder that exists, as NAME=DIR")
    return name, Path(folder)


def claim_out(out: Path) -> None:
    """Fail now, and not after the money is spent, if the results could not be written."""
    import tempfile

    try:
        if not out.exists():
            out.mkdir(parents=True, exist_ok=True)
            # Otherwise the results would become part of a `local` source, and alter it on every run.
            (out / ".gitignore").write_text("*\n")
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise ConfigError(f"cannot write to {out}: {error.strerror}; give another folder with --out") from error
