"""Spider 1.0's questions, such as dev.json."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ci_eval.config.section import Section
from ci_eval.suites.codegen.importers.sql_questions import import_questions
from ci_eval.suites.codegen.importers.tasks import text_of
from ci_eval.suites.importing import Imported

_KNOWN = ("db_id", "question", "query", "question_toks", "query_toks", "query_toks_no_value", "sql")


def convert(source: Path, out: Path) -> Imported:
    return import_questions(source, out, _case, _KNOWN, timeout=60)


def _case(row: Section) -> dict[str, Any]:
    return {"vars": {"question": text_of(row, "question")}, "reference": text_of(row, "query"), "compare_as": "spider"}
