"""HumanEval and its infilling sets, whose program is the prompt, the answer and the suffix."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ci_eval.config.section import Section
from ci_eval.suites.codegen.importers.tasks import as_cases, read_tasks, text_of
from ci_eval.suites.importing import Imported

_KNOWN = ("task_id", "prompt", "entry_point", "test", "canonical_solution", "suffix")
# `check` may call the prompt's helpers as well as the function. Importing `*` could bring in the code's own tests.
_TEST = """\
import solution
from solution import {function} as _candidate

globals().update(item for item in vars(solution).items() if not item[0].lower().startswith(("__", "test")))

{check}


def test_check():
    check(_candidate)
"""


def convert(source: Path, out: Path) -> Imported:
    return as_cases(read_tasks(source), _case, _KNOWN, out)


def _case(row: Section) -> dict[str, Any]:
    task, prompt, function, test = (text_of(row, key) for key in _KNOWN[:4])
    if not function.isidentifier():
        raise row.at("entry_point").error("is not a function's name; fix it")
    if "def check(" not in test:
        raise row.at("test").error("defines no `check(candidate)`; add one")
    case = {
        "id": task,
        "function": function,
        "starter": prompt,
        "test": _TEST.format(check=test.strip(), function=function),
    }
    if row.at("suffix").value is not None:
        case["suffix"] = text_of(row, "suffix")
    solution = row.at("canonical_solution").value
    if isinstance(solution, str) and (solution or "suffix" in case):
        case["reference"] = prompt + solution + case.get("suffix", "")
    return case
