"""Writes a run's files."""

from __future__ import annotations

import json
from pathlib import Path

from ci_eval.cache import write_atomically
from ci_eval.report.comment import render_comment
from ci_eval.report.html import render_html
from ci_eval.report.junit import render_junit
from ci_eval.results import Report
from ci_eval.suites.codegen.summary import write_codegen_files

SHARD_CACHE_FILE = "shard-cache.zip"
REPORT_FILE = "report.json"
COMMENT_FILE = "comment.md"


def write_outputs(report: Report, out: Path) -> None:
    # The report goes first, as the others can be made again from it.
    for name, render in (
        (REPORT_FILE, _render_json),
        (COMMENT_FILE, render_comment),
        ("junit.xml", render_junit),
        ("report.html", render_html),
    ):
        write_atomically(out / name, render(report).encode(errors="backslashreplace"))
    write_codegen_files(report, out)


def _render_json(report: Report) -> str:
    return json.dumps(report.model_dump(), indent=1, ensure_ascii=False) + "\n"
