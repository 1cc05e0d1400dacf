"""Trivial codegen cases a second in one job: a warm container, beside one container for each case.

    python benchmarks/codegen.py [--cases 400] [--language javascript|sqlite|postgresql|duckdb] [--image NAME]

The two ways take turns, so that both meet the same load. Every program differs, so the cache answers none.
A query joins and groups 200 rows. Its case has a reference, which is run again beside each wrong answer.
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext, RunOptions
from ci_eval.models.base import Reply
from ci_eval.results import Cap, Outcome
from ci_eval.sandbox import make_sandbox
from ci_eval.suites.codegen.evaluator import CodegenEvaluator
from ci_eval.suites.codegen.yardstick import Yardstick

ROUNDS = 10
PROGRAMS = {
    "python": "import json\ndef execute(input):\n    return {'result': json.dumps(input + NUMBER)}",
    "javascript": "function execute(input) { return {result: JSON.stringify(input + NUMBER)} }",
}
DIALECTS = ("sqlite", "postgresql", "duckdb")
QUERY = "SELECT town, SUM(total) + NUMBER FROM orders JOIN customers ON id = customer GROUP BY town"
DATABASE = (
    "CREATE TABLE customers (id int, town text); CREATE TABLE orders (customer int, total int);"
    + "".join(f"INSERT INTO customers VALUES ({n}, 'town {n % 5}');" for n in range(20))
    + "".join(f"INSERT INTO orders VALUES ({n % 20}, {n});" for n in range(200))
)


def case(language, number):
    if language in DIALECTS:
        return {"id": str(number), "input": DATABASE, "reference": QUERY.replace("NUMBER", f"{number}.0")}
    return {"id": str(number), "input": 1, "expected": number + 1}


def judge(evaluator, language, numbers):
    """Every other answer is wrong, and must be found so. Returns the seconds taken."""
    started = time.perf_counter()
    for number in numbers:
        reply = Reply(text=PROGRAMS.get(language, QUERY).replace("NUMBER", str(number + number % 2)))
        result = evaluator.judge(str(number), [reply])
        assert result.outcome is (Outcome.FAILED if number % 2 else Outcome.PASSED), result
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--language", choices=[*PROGRAMS, *DIALECTS], default="python")
    parser.add_argument("--image")
    asked = parser.parse_args()
    suite = {"kind": "codegen", "model": "none", "cases": "none", "language": asked.language, "image": asked.image}
    suite |= {"language": "sql", "dialect": asked.language} if asked.language in DIALECTS else {}
    entries = [Section.from_value(case(asked.language, n), "cases") for n in range(asked.cases)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measures = Yardstick.read(Section.from_value(suite, "suite"), Tree.of_folder(folder), entries)
        cache = Cache(folder)
        sandbox = stack.enter_context(closing(make_sandbox(SandboxOptions(), cache, os.environ)))
        context = RunContext(budget=Budget(Cap()), cache=cache, sandbox=sandbox, environ=os.environ)
        started = time.perf_counter()
        warm = stack.enter_context(closing(CodegenEvaluator(measures, context)))
        start_seconds = time.perf_counter() - started
        few = Yardstick.read(Section.from_value(suite, "suite"), Tree.of_folder(folder), entries[:ROUNDS])
        cold = stack.enter_context(
            closing(CodegenEvaluator(few, replace(context, options=RunOptions(exhaustive=True))))
        )
        warm_seconds = cold_seconds = 0
        for turn in range(ROUNDS):
            warm_seconds += judge(warm, asked.language, range(turn, asked.cases, ROUNDS))
            cold_seconds += judge(cold, asked.language, [turn])
    warm_rate, cold_rate = asked.cases / warm_seconds, ROUNDS / cold_seconds
    print(f"warm container:        {warm_rate:6.1f} cases/s ({asked.cases} cases)")
    print(f"  with start and audit: {asked.cases / (warm_seconds + start_seconds):6.1f} cases/s")
    print(f"a container each case: {cold_rate:6.1f} cases/s ({ROUNDS} cases)")
    print(f"ratio {warm_rate / cold_rate:.0f}, load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
