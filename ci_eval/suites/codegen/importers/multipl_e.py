"""MultiPL-E, whose program is the prompt, the answer and the tests."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ci_eval.config.section import Section
from ci_eval.suites.codegen.importers.tasks import as_cases, python_test, read_tasks, text_of
from ci_eval.suites.importing import Imported

_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript", "sh": "bash"}
# A reply is cut where its function ends, which is what `stop_tokens` are for.
_KNOWN = (
    "name",
    "task_id",
    "language",
    "prompt",
    "tests",
    "test",
    "stop_tokens",
    "original",
    "doctests",
    "prompt_terminology",
)
_SIGNATURE = re.compile(r"(?m)^(?:(?:def|function) +(\w+)|(\w+)\(\) *\{)")


def convert(source: Path, out: Path) -> Imported:
    rows = read_tasks(source)
    language = _language(rows[0])
    if other := next((row for row in rows if _language(row) != language), None):
        raise other.error(f"this task is not in {language}, as the first is; give one file for each language")
    return as_cases(rows, _case, _KNOWN, out, f" with `language: {language}`")


def _language(row: Section) -> str:
    name = text_of(row, "language")
    if name not in (*_LANGUAGES, *_LANGUAGES.values()):
        raise row.at("language").error(f"`{name}` cannot be run; take the file for one of {', '.join(_LANGUAGES)}")
    return _LANGUAGES.get(name, name)


def _case(row: Section) -> dict[str, Any]:
    prompt, tests, language = text_of(row, "prompt"), text_of(row, "tests"), _language(row)
    if not (signatures := _SIGNATURE.findall(prompt)):
        raise row.at("prompt").error("begins no function; fix it")
    if language == "python":
        tests = python_test([tests])
    # Where a reply is stopped at the function's closing brace, the tests begin with it.
    test = tests.lstrip().removeprefix("}").lstrip()
    return {"id": text_of(row, "name"), "function": "".join(signatures[-1]), "starter": prompt, "test": test}
