"""MBPP, whole or sanitized. As in its paper, the prompt shows the tests, which alone name the function."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ci_eval.config.section import Section
from ci_eval.suites.codegen.importers.tasks import as_cases, python_test, read_tasks, text_of
from ci_eval.suites.importing import Imported

_KNOWN = ("task_id", "text", "prompt", "code", "test_list", "test_setup_code", "test_imports", "source_file")


def convert(source: Path, out: Path) -> Imported:
    return as_cases(read_tasks(source), _case, _KNOWN, out)


def _case(row: Section) -> dict[str, Any]:
    tests, code = _lines(row, "test_list"), text_of(row, "code")
    if not tests:
        raise row.error("`test_list` is missing or empty; check that the file is of this format")
    set_up = [*_lines(row, "test_imports"), text_of(row, "test_setup_code") if row.at("test_setup_code").value else ""]
    shown = "\n".join(filter(None, [*set_up, *tests]))
    task = text_of(row, "text", "prompt").strip()
    defined = re.findall(r"(?m)^def +(\w+)", code)
    called = [name for name in re.findall(r"(\w+) *\(", tests[0]) if name in defined]
    if not (called or defined):
        raise row.at("code").error("defines no function; fix it")
    return {
        "id": text_of(row, "task_id"),
        "description": f"{task}\n\nIt must pass these tests:\n\n```python\n{shown}\n```",
        "function": (called or defined)[0],
        "vars": {"returns": "value"},
        "test": python_test([*set_up, *tests]),
        "reference": code,
    }


def _lines(row: Section, key: str) -> list[str]:
    lines = row.at(key).value or []
    if not isinstance(lines, list) or not all(isinstance(each, str) for each in lines):
        raise row.at(key).error("is not a list of lines of code; fix it")
    return lines
