"""Turns HumanEval-style JSON Lines into cases."""

from __future__ import annotations

import gzip
import io
import zlib
from typing import Any

from ci_eval.config.document import MAX_BYTES
from ci_eval.config.json_files import read_json_lines
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError

_REQUIRED = ("task_id", "prompt", "entry_point", "test")
_GZIP_MARK = b"\x1f\x8b"
# `check` may call the prompt's helpers as well as the function. Importing `*` could bring in the code's own tests.
_TEST = """\
import solution
from solution import {function} as _candidate

globals().update(item for item in vars(solution).items() if not item[0].lower().startswith(("__", "test")))

{check}


def test_check():
    check(_candidate)
"""


def convert(data: bytes, file: str) -> list[dict[str, Any]]:
    if data.startswith(_GZIP_MARK):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ConfigError(f"{file} cannot be unpacked ({error}); download it again") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{file} is over {MAX_BYTES // 2**20} MiB; split it into several files")
    cases: dict[str, dict[str, Any]] = {}
    for row in read_json_lines(decode(data, file), file):
        case = _case(row)
        if cases.setdefault(case["id"], case) is not case:
            raise row.at("task_id").error(f"`{case['id']}` is there twice; keep one")
    if not cases:
        raise ConfigError(f"{file} has no tasks; give a file with one JSON object on each line")
    return list(cases.values())


def _case(row: Section) -> dict[str, Any]:
    task, prompt, function, test = values = [row.at(key).value for key in _REQUIRED]
    for key, value in zip(_REQUIRED, values, strict=True):
        if not isinstance(value, str | int if key == "task_id" else str):
            raise row.error(f"`{key}` is missing or is not text; each line needs {', '.join(_REQUIRED)}")
    if not function.isidentifier():
        raise row.at("entry_point").error("is not a function's name; mend it")
    if "def check(" not in test:
        raise row.at("test").error("defines no `check(candidate)`; add one")
    case = {
        "id": str(task),
        "function": function,
        "starter": prompt,
        "test": _TEST.format(check=test.strip(), function=function),
    }
    solution = row.at("canonical_solution").value
    return case | ({"reference": prompt + solution} if isinstance(solution, str) and solution else {})
