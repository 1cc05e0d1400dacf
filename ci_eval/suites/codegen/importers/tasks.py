"""What the importers of benchmarks share: a file of tasks in, a file of cases out."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from ci_eval.config.document import MAX_BYTES
from ci_eval.config.json_files import read_json, read_json_lines
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.report.numbers import plural
from ci_eval.suites.importing import Imported

_GZIP_MARK = b"\x1f\x8b"
# The tests see every name of the program, and pytest sees none: some functions to write are called `test_...`.
_IN_THE_PROGRAM = """\
import solution


def test_check():
    for statement in {statements!r}:
        try:
            exec(statement, vars(solution))
        except AssertionError:
            raise AssertionError(statement.strip()[:200]) from None
"""


def unpacked_text(source: Path) -> str:
    with source.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if data.startswith(_GZIP_MARK):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ConfigError(f"{source} cannot be unpacked ({error}); download it again") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{source} is over {MAX_BYTES // 2**20} MiB; split it into several files")
    return decode(data, str(source))


def read_tasks(source: Path) -> list[Section]:
    text = unpacked_text(source)
    if text.lstrip().startswith("["):
        whole = read_json(text, str(source), "download it again")
        rows = [Section(str(source), Section(str(source), whole).at(index).node) for index in range(len(whole.value))]
    else:
        rows = list(read_json_lines(text, str(source)))
    if not rows:
        raise ConfigError(f"{source} has no tasks; give a file with one JSON object on each line")
    return rows


def as_cases(
    rows: list[Section], make: Callable[[Section], dict[str, Any]], known: Collection[str], out: Path, keys: str = ""
) -> Imported:
    """`known` are the fields that `make` uses, or that say nothing about the task. `keys` are those the suite needs."""
    if out.suffix != ".jsonl":
        raise ConfigError(f"--out is {out}, and the cases are JSON Lines; give a name that ends in .jsonl")
    cases: dict[str, dict[str, Any]] = {}
    for row in rows:
        case = make(row)
        if cases.setdefault(case["id"], case) is not case:
            raise row.error(f"`{case['id']}` is there twice; keep one")
    messages = [
        f"Wrote {plural(len(cases), 'case')} to {out}. Name it under `cases` in a suite of `kind: codegen`{keys}."
    ]
    if left := sorted({key for row in rows for key, value in row.value.items() if value and key not in known}):
        messages.append(f"These fields are not used, so scores that depend on them will differ: {', '.join(left)}.")
    return Imported({out: "".join(json.dumps(case) + "\n" for case in cases.values())}, messages)


def text_of(row: Section, *keys: str) -> str:
    """The first of these fields that is there."""
    key = next((key for key in keys if row.at(key).value is not None), keys[0])
    value = row.at(key).value
    if key.endswith("_id") and isinstance(value, int | float):
        return str(value).removesuffix(".0")  # as a data frame exports a whole number
    if not isinstance(value, str):
        raise row.error(f"`{key}` is missing or is not text; check that the file is of this format")
    return value.replace("\r\n", "\n")


def python_test(statements: list[str]) -> str:
    return _IN_THE_PROGRAM.format(statements=[each for each in statements if each.strip()])
