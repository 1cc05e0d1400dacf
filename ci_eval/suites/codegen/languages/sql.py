"""A query, run on a SQLite database that the case's `input` builds, and compared by its rows."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.difference import Difference, JsonComparer
from ci_eval.suites.codegen.languages.base import CodeLanguage, Request
from ci_eval.suites.codegen.program import find_script

_TAGS = frozenset({"sql", "sqlite", "sqlite3", "postgresql", "postgres", "mysql", "plsql", "tsql"})
_START = re.compile(
    r"(?m)^[ \t]*\(*(?:SELECT|select|VALUES|values)\b|\bSELECT\b|^Select\b(?=.*\b[Ff](?i:rom)\b)"
    r"|(?:^[ \t]*|(?<=: ))(?i:WITH\s+(?:RECURSIVE\s+)?\S+(?:\s*\([^()]*\))?\s+AS\b)"
    r"|^[ \t]*(?:INSERT|UPDATE|DELETE|DROP|CREATE|ALTER|PRAGMA|ATTACH|REPLACE)\b"
)
_QUOTED = r"""'[^']*'|"[^"]*"|\[[^\]]*\]|--[^\n]*|/\*.*?\*/"""
_CLAUSES = "From|Where|Group|Order|Having|Limit|Join|Left|Inner|And|Or|On|Select|Union"
# A line that begins as a sentence does.
_PROSE = rf"\n\s*(?!(?:{_CLAUSES})\b)[*#]* ?[A-Z][a-z]+(?::|(?: [a-z]+){{2}})"
_END = re.compile(rf"{_QUOTED}|`[^`\n]*`|(?P<end>;(?!\s*(?:$|--|(?-i:[A-Z]{{4,}})\b))|{_PROSE})", re.DOTALL)
# Two ways to add up the same numbers differ by this much.
_ROUNDING = 1e-9


class SqlCode(CodeLanguage):
    name, program = "sql", "python3"
    default_prompt = "codegen-script.j2"
    is_function = False
    suite_keys = frozenset()

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        return find_script(reply, _TAGS, _without_prose, lambda code: bool(_START.search(code)))

    def check_case(self, task: CodegenCase) -> None:
        if task.test or task.starter:
            raise task.place.error("a query is judged by its rows alone; remove `test` and `starter`")
        for pair in task.pairs:
            if len(pair.arguments) != 1 or not isinstance(pair.arguments[0], str):
                raise task.place.error("`input` must be the SQLite script that builds the database; give it as text")
            is_rows = isinstance(pair.expected, list) and all(isinstance(row, list) for row in pair.expected)
            if pair.has_expected and not is_rows:
                raise task.place.error("`expected` must be the rows, each as a list; write one value as [[42]]")

    def check_input(self, pair: Pair) -> Request:
        return {"action": "sql", "files": {}, "script": pair.arguments[0], "query": "SELECT 1"}

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        return self.check_input(pair) | {"query": code}

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        is_ordered = _sorts(task.reference) if task.ordered is None else task.ordered
        tolerance = max(
            comparer.relative_tolerance,
            _ROUNDING if any(isinstance(each, float) for row in pair.expected for each in row) else 0,
        )
        rows = [[int(each) if isinstance(each, bool) else each for each in row] for row in pair.expected]
        found = replace(comparer, relative_tolerance=tolerance, unordered_rows=not is_ordered).compare(rows, output)
        return replace(found, places=[re.sub(r"^\$[^:]*", _as_cell, place) for place in found.places])


def _as_cell(path: re.Match[str]) -> str:
    steps = zip(("row", "column"), re.findall(r"\d+", path[0]), strict=False)
    return ", ".join(f"{name} {int(index) + 1}" for name, index in steps) or "the rows"


def _without_prose(text: str) -> str:
    if not (start := _START.search(text)):
        return ""
    if text[: start.start()].endswith("`"):
        return text[start.start() :].partition("`")[0]
    end = next((each.start() for each in _END.finditer(text, start.start()) if each["end"]), len(text))
    return text[start.start() : end]


def _sorts(query: str) -> bool:
    """Whether it orders its own rows, and not only those of a subquery or a window."""
    query, count = re.sub(_QUOTED, " ", query, flags=re.DOTALL), 1
    while count:
        query, count = re.subn(r"\([^()]*\)", " ", query)
    return bool(re.search(r"\border\s+by\b", query, re.IGNORECASE))


LANGUAGE = SqlCode()
