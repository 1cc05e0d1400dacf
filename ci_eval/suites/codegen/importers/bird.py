"""BIRD's questions for SQLite, such as dev.json or mini_dev_sqlite.json."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ci_eval.config.section import Section
from ci_eval.suites.codegen.importers.sql_questions import import_questions
from ci_eval.suites.codegen.importers.tasks import text_of
from ci_eval.suites.importing import Imported

_KNOWN = ("question_id", "db_id", "question", "evidence", "SQL", "difficulty")


def convert(source: Path, out: Path) -> Imported:
    return import_questions(source, out, _case, _KNOWN, timeout=30)


def _case(row: Section) -> dict[str, Any]:
    return {
        "vars": {"evidence": row.at("evidence").value or "", "question": text_of(row, "question")},
        "tags": [text_of(row, "difficulty")] if row.at("difficulty").value else [],
        "reference": text_of(row, "SQL"),
        "compare_as": "bird",
    }
