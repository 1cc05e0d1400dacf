"""Scoring a batch of new tests against the surviving mutants: the optimizer's scorer beside `mutmut run`.

    python -m benchmarks.mutant_speed [--module isodate.isoduration]

The optimizer writes a suite. A few of its tests are the pool, and both sides score those first, untimed, so that
both have their mutants and know the survivors. The rest are the batch. The scorer is timed twice: on the batch as
files that go through pytest, as a model's tests with fixtures do, and as plain functions, as the search's do.
Its verdicts must equal mutmut's, and the suite's reported figures must equal those of the plain tools.
"""

import argparse
import ast
import os
import re
import tempfile
import textwrap
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks import mutation_kit as kit
from ci_eval.testgen.python.syntax import PythonSyntax

POOL = 3


def unrolled(suite):
    """With a plain function for each case of a parametrised test, as the search has them before they are written."""
    parts = []
    for node in ast.parse(suite).body:
        if not (isinstance(node, ast.FunctionDef) and node.name.startswith("test_") and node.decorator_list):
            parts.append(ast.unparse(node))
            continue
        for number, case in enumerate(node.decorator_list[0].args[1].elts):
            given = [
                f"{name.arg} = {ast.unparse(value)}" for name, value in zip(node.args.args, case.args, strict=True)
            ]
            body = "\n".join([*given, *map(ast.unparse, node.body)])
            parts.append(f"def {node.name}_case_{number}():\n{textwrap.indent(body, '    ')}")
    return "\n".join(parts) + "\n"


def time_scorer(session, tests, survivors):
    started, cpu = time.monotonic(), session.cpu_seconds + time.process_time()
    killed = frozenset().union(*session.kills(tests, survivors))
    return killed, time.monotonic() - started, session.cpu_seconds + time.process_time() - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--module", choices=kit.LIBRARIES, default="isodate.isoduration")
    parser.add_argument("--iterations", type=int, default=10)
    options = parser.parse_args()
    library = kit.LIBRARIES[options.module]
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        project = library.unpack(work)
        keys = {"iterations": options.iterations, "generators": ["unit", "fuzz"], "embedding": {"model": "lexical"}}
        case, _ = kit.optimize(library, project, work / "optimized", **keys)
        (suite,) = case["details"]["files"].values()
        header, *functions = re.split(r"\n(?=def test_)", unrolled(suite))
        pool, batch = ("\n".join([header, *part]) for part in (functions[-POOL:], functions[:-POOL]))

        folder = kit.with_tests(project, {"test_pool.py": pool}, work / "mutmut")
        before, _ = kit.mutmut_run(library, folder)
        survivors = [name for name, is_caught in before.items() if not is_caught]
        (folder / "tests/test_batch.py").write_text(batch, encoding="utf-8")
        after, cost = kit.mutmut_run(library, folder)
        expected = {name for name in survivors if after[name]}
        print(f"{len(functions) - POOL} new tests, {len(survivors)} survivors of {len(before)}, {len(expected)} killed")
        print(f"mutmut run: {cost['wall']} s, {cost['cpu']} CPU s; load {os.getloadavg()[0]:.1f}")

        agrees = True
        folder = kit.with_tests(project, {"test_batch.py": batch}, work / "ours")
        with kit.open_session(library, folder, work) as session:
            direct = [replace(each, origin="search") for each in PythonSyntax().split(batch, session.module)]
            for way, tests in (("through pytest", session.existing().tests), ("as plain functions", direct)):
                killed, wall, cpu = time_scorer(session, tests, survivors)
                agrees &= killed == expected
                ratios = f"{cost['wall'] / wall:.1f} times as fast, {cost['cpu'] / cpu:.1f} by CPU"
                print(f"{way}: {wall:.2f} s, {cpu:.2f} CPU s, {ratios}; verdicts differ on {sorted(killed ^ expected)}")

        plain = kit.plain_coverage(library, kit.with_tests(project, {"test_all.py": suite}, work / "plain"))
        plain["mutation_score"] = fmean(after.values())
        for name in ("line_coverage", "branch_coverage", "mutation_score"):
            part, whole = case["tallies"][name]
            agrees &= abs(part / whole - plain[name]) <= 0.01
            print(f"{name}: reported {part / whole:.2%}, by the plain tool {plain[name]:.2%}")
    raise SystemExit(0 if agrees and not plain["failing"] else 1)


if __name__ == "__main__":
    main()
