"""Tells a query's own words from those in its strings, names, comments and parentheses."""

from __future__ import annotations

import re

COMMENT = r"--[^\n]*|/\*.*?\*/"
QUOTED = r"""\b[Ee]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|`[^`\n]*`|\[[^\]]*\]|\$\$.*?\$\$"""


def masked(query: str) -> str:
    """As long as the query, with spaces for its comments and `_` for all that is quoted."""
    return re.sub(rf"(?s)({COMMENT})|{QUOTED}", lambda found: (" " if found[1] else "_") * len(found[0]), query)


def unwrapped(query: str) -> str:
    """Without parentheses around the whole of it."""
    while (found := re.fullmatch(r"(?s)\s*\((.*)\)[\s;]*", masked(query))) and ")" not in outermost(found[1]):
        query = query[found.start(1) : found.end(1)]
    return query


def outermost(query: str) -> str:
    """The same, with `_` also for all that is in parentheses."""
    query, count = masked(query), 1
    while count:
        query, count = re.subn(r"\([^()]*\)", lambda found: "_" * len(found[0]), query)
    return query
