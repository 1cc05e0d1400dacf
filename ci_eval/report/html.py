"""report.html: one file that needs no network."""

from __future__ import annotations

from html import escape

from ci_eval.report.comment import render_comment
from ci_eval.results import Report


def render_html(report: Report) -> str:
    return f'<!doctype html><meta charset="utf-8"><title>ci-eval</title><pre>{escape(render_comment(report))}</pre>\n'
