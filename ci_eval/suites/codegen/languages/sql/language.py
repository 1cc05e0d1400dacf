"""How SQL fits the seam of the languages."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ci_eval.sandbox.servers import POSTGRESQL
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.code_worker import CodeResult
from ci_eval.suites.codegen.difference import Difference, JsonComparer
from ci_eval.suites.codegen.languages.base import CodeLanguage, Installation, LazyAnswer, Request, python_installation
from ci_eval.suites.codegen.languages.sql import rows
from ci_eval.suites.codegen.languages.sql.ordering import find_ties, sorts
from ci_eval.suites.codegen.languages.sql.replies import OPENS_A_QUERY, find_query
from ci_eval.suites.codegen.languages.sql.text import masked
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.stored_input import StoredInput, dialect_of_file, stored_text

# The suite's `packages` may name another version.
_DRIVERS = {"sqlite": (), "postgresql": ("psycopg[binary]==3.3.11",), "duckdb": ("duckdb==2.0.1", "pytz", "tzdata")}
_PATH = re.compile(r"\S+\.(?:sql|sqlite3?|db|duckdb)")


class SqlCode(CodeLanguage):
    name, program = "sql", "python3"
    default_prompt = "codegen-script.j2"
    is_function = False
    shares_jobs = True
    suite_keys = frozenset({"packages", "dialect", "columns"})

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        service = POSTGRESQL if options.dialect == "postgresql" else None
        opening = {"dialect": options.dialect, "settings": {"service": service.for_worker()} if service else {}}
        installation = python_installation(_DRIVERS[options.dialect], options.packages)
        return replace(installation, service=service, server="codegen.sql.server", opening=opening)

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        return find_query(reply)

    def find_reference(self, task: CodegenCase) -> str:
        """One that was written as a query is not searched, as some of its lines may look like prose."""
        is_reply = (
            "```" in task.reference or task.reference.rstrip().endswith(".") or not OPENS_A_QUERY.match(task.reference)
        )
        return (is_reply and find_query(task.reference)) or task.reference.strip() + "\n"

    def check_case(self, task: CodegenCase, options: CodegenOptions) -> None:
        if task.test or task.starter:
            raise task.place.error("a query is judged by its rows alone; remove `test` and `starter`")
        for pair in task.pairs:
            if len(pair.arguments) != 1 or not isinstance(given := pair.arguments[0], str):
                raise task.place.error("`input` must be a database's file, or the script that builds it; give one")
            if isinstance(given, StoredInput) and (dialect := dialect_of_file(given.data)) != options.dialect:
                raise task.place.error(f"`input` is a file of {dialect}; set `dialect: {dialect}`, or give a script")
            if _PATH.fullmatch(given):
                raise task.place.error(f"`input` looks like a path; write it as {{$file: {given}}}")
            is_rows = isinstance(pair.expected, list) and all(isinstance(row, list) for row in pair.expected)
            if pair.has_expected and not is_rows:
                raise task.place.error("`expected` must be the rows, each as a list; write one value as [[42]]")

    def check_input(self, task: CodegenCase, pair: Pair) -> Request:
        return self.call("SELECT 1", task, pair)

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        is_script = not isinstance(given := pair.arguments[0], StoredInput)
        query = _as_spider_runs_it(code) if task.compare_as == "spider" else code
        return {"database": stored_text(given) if is_script else given, "is_script": is_script, "query": query}

    def with_ties(self, task: CodegenCase, pair: Pair, run: Callable[[Sequence[str]], list[CodeResult]]) -> Pair:
        return pair if task.compare_as else replace(pair, ties=find_ties(task.reference_code, pair.expected, run))

    def expects_nothing(self, pair: Pair) -> bool:
        return pair.has_expected and len(pair.expected) < 2 and not any(cell for row in pair.expected for cell in row)

    def lazy_answers(self, task: CodegenCase) -> list[LazyAnswer]:
        """The second is what an aggregate makes of no rows."""
        first = next((row for pair in task.pairs for row in pair.expected or ()), [None])
        blank = [None if cell is None else 0 for cell in first]
        return [LazyAnswer("", "gives no rows", ([],)), LazyAnswer("", "gives only zero or NULL", ([blank],))]

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        if task.compare_as == "bird":
            rules = rows.RowRules(is_ordered=False, counts_repeats=False, forgives_rounding=False)
        elif task.compare_as == "spider":
            is_ordered = "order by" in task.reference.lower()
            rules = rows.RowRules(is_ordered=is_ordered, any_columns=True, forgives_rounding=False)
        else:
            rules = rows.RowRules(is_ordered=sorts(task.reference_code), any_columns=task.columns == "any")
        rules = rules if task.ordered is None else replace(rules, is_ordered=task.ordered)
        return rows.compare(comparer, pair.expected, output, pair.ties, rules)


def _as_spider_runs_it(query: str) -> str:
    """Its judge closes up operators that a tokenizer has split, and takes every DISTINCT out."""
    query = re.sub(r"([<>!]) =", r"\1=", query)
    for found in reversed(list(re.finditer(r"(?i)\bdistinct\b", masked(query)))):
        query = query[: found.start()] + query[found.end() :]
    return query
