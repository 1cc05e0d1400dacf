"""Runs the command line in this process."""

import contextlib
import io
from dataclasses import dataclass

import pytest

from ci_eval.cli.app import main


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str


def ci_eval(folder, *arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main([str(argument) for argument in arguments])
    return Ran(ended.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
