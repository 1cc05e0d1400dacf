"""The README's badge: the default branch's latest scores."""

from __future__ import annotations

from html import escape

from ci_eval.report.escape import one_line
from ci_eval.results import HistoryPoint

_LABEL = "ci-eval"
_SHOWN_SUITES = 3
_CHARACTER_WIDTH = 6.6
_PADDING = 6


def render_badge(point: HistoryPoint) -> str:
    scores = [f"{one_line(name, 24)} {score:.0%}" for name, score in point.scores.items()]
    value = " · ".join(scores[:_SHOWN_SUITES]) + (" …" if len(scores) > _SHOWN_SUITES else "")
    left, right = (round(len(text) * _CHARACTER_WIDTH) + 2 * _PADDING for text in (_LABEL, value))
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">
<title>{_LABEL}: {escape(value)}</title>
<rect width="{left + right}" height="20" rx="3" fill="#0969da"/>
<path d="M3 0H{left}V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" fill="#555"/>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
<text x="{_PADDING}" y="14" textLength="{left - 2 * _PADDING}">{_LABEL}</text>
<text x="{left + _PADDING}" y="14" textLength="{right - 2 * _PADDING}">{escape(value)}</text>
</g>
</svg>
"""
