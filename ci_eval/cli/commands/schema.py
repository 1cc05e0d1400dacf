from __future__ import annotations

import json
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    CONFIG = "config"
    REPORT = "report"


def command(of: Annotated[Format, typer.Argument(help="Which file to describe.")] = Format.CONFIG) -> None:
    """Print the JSON Schema of ci-eval.yml or of report.json.

    \b
    Example:
      ci-eval schema config > ci-eval.schema.json
    """
    from ci_eval.cli.schemas import config_schema, report_schema
    from ci_eval.cli.terminal import show_json

    show_json(json.dumps(config_schema() if of is Format.CONFIG else report_schema(), indent=1, ensure_ascii=False))
