"""Finds the query in a reply, among prose that speaks of SQL and blocks that hold other statements."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ci_eval.suites.codegen.languages.sql.text import COMMENT, masked
from ci_eval.suites.codegen.program import find_script

FENCE_TAGS = frozenset(
    {"sql", "sqlite", "sqlite3", "postgresql", "postgres", "pgsql", "psql", "duckdb", "mysql", "plsql", "tsql"}
)
_MAX_CANDIDATES = 200
_LABEL = re.compile(r"(?im)\A\s*(?:Question:.*\n\s*)?SQL ?(?:Query)?:")
_WITH = r"(?i:WITH\s+(?:RECURSIVE\s+)?\S+(?:\s*\([^()]*\))?\s+AS\s*(?:(?:NOT\s+)?MATERIALIZED\s*)?\()"
OPENS_A_QUERY = re.compile(rf"(?is)(?:\s|\(|{COMMENT})*+(?:SELECT|WITH|VALUES|FROM|TABLE|(?:UN)?PIVOT)\b")
_START = re.compile(
    r"(?m)(?P<other>^[ \t]*(?:INSERT|UPDATE|DELETE|DROP|CREATE|ALTER|PRAGMA|ATTACH|REPLACE|EXPLAIN)\b)"
    r"|(?:^[ \t]*|(?<=[:`\"])[ \t]*|(?<=\*\*)[ \t]*)\(*(?:SELECT|select|VALUES|values)\b"
    r"|\bSELECT\b|(?:^|(?<=: ))Select\b(?=.*\b(?i:from)\b)|\A\s*(?:FROM|(?:UN)?PIVOT)\b"
    rf"|(?P<with>\b{_WITH})"
)
_CLAUSES = (
    "From|Where|Group|Order|Having|Limit|Join|Left|Inner|And|Or|On|Select|Union|Except|Intersect|Case|Cross|Offset"
)
# A line that begins as a sentence or a label does.
_PROSE = (
    rf"\n\s*(?:```|(?:The|This|That|It|Here|Note|However|You)\b[ ,']"
    rf"|(?!(?:{_CLAUSES})\b)[*#]* ?(?:SQL ?)?[A-Z][a-z]+(?:\**:(?!:)| (?!as |from )[a-z]+ [a-z]+))"
)
_END = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|\[[^\]]*\]|`[^`\n]+`|{COMMENT}"""
    rf"|(?P<end>;(?!\s*(?:$|--|[A-Z]{{4,}}\b(?!:)))|{_PROSE})|(?P<stop>(?<![\d:])[.:](?=\s|$)|(?<=\d)\.(?=\s*$|\s+[A-Z][a-z]))",
    re.DOTALL,
)
# Words that follow "SELECT" in a sentence about it, unless they name a column.
_SPOKEN_OF = re.compile(
    r"(?i)\W*select\W*$|\W*select +(?:the|an?|statements?|quer(?:y|ies)|clauses?|keyword|is|to|with|and|that"
    r"|which|here|for|will|gives|returns|(?:all|only) the)\b(?!\s*[^\w\s]|\s+(?:from|as)\b)"
)


@dataclass(frozen=True)
class _Candidate:
    code: str
    # The greatest wins, and of equals the first.
    likelihood: tuple[bool, ...]


def find_query(reply: str) -> str:
    """Another kind of statement is given only if the reply has no query, so that it fails as what it is."""
    query = find_script(reply, FENCE_TAGS, _query_in_prose, _is_query) or find_script(
        reply, FENCE_TAGS, _in_prose, _is_statement
    )
    return _in_prose(query) + "\n" if _LABEL.match(query) else query


def _is_query(code: str) -> bool:
    return bool(OPENS_A_QUERY.match(code) or _LABEL.match(code))


def _is_statement(code: str) -> bool:
    return bool(_START.search(code))


def _query_in_prose(text: str) -> str:
    best = _likeliest(text)
    return best.code if best and all(best.likelihood[:2]) and (best.likelihood[2] or "```" not in text) else ""


def _in_prose(text: str) -> str:
    return best.code if (best := _likeliest(text)) else ""


def _likeliest(text: str) -> _Candidate | None:
    return max(_candidates(text), key=lambda each: each.likelihood, default=None)


def _candidates(text: str) -> Iterator[_Candidate]:
    covered = 0
    for start in islice(_START.finditer(text), _MAX_CANDIDATES):
        at = start.end() - len(start[0].lstrip())
        before = text[:at]
        if at < covered or (covered and re.search(r"(?i)(?:\(|\b(?:union|all|except|intersect))\s*\Z", before[-40:])):
            continue
        code, ends_a_sentence = _statement_at(text, at)
        is_sql = not _SPOKEN_OF.match(code)
        lead = before.rpartition("\n")[2].rstrip(' \t"`*')
        stands_apart = not lead or lead.endswith(":")
        if is_sql and not ends_a_sentence and (stands_apart or start["with"]):
            covered = at + len(code)
        has_table = bool(re.search(r"(?i)\bfrom\b", masked(code)))
        yield _Candidate(code.rstrip(), (is_sql, not start["other"], has_table, not ends_a_sentence, stands_apart))


def _statement_at(text: str, at: int) -> tuple[str, bool]:
    """And whether it ends as a sentence does."""
    if text[at - 1 : at] == "`":
        return text[at:].partition("`")[0], False
    end = next((each for each in _END.finditer(text, at) if each["end"] or each["stop"]), None)
    code = text[at : end.start() if end else len(text)]
    return code.rstrip().removesuffix('"') if text[at - 1 : at] == '"' else code, bool(end and end["stop"])
