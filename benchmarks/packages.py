"""The optimizer on whole packages, with no model and one job, refereed by plain pytest and coverage.py.

    python benchmarks/packages.py [--minutes 3] [--plant SEED] [--work DIR] [NAME==VERSION ...]

Each package is its source distribution without its tests, their sample files and its benchmarks. The settings are those
of `ci-eval optimize --minutes`. With `--plant`, ten crashes are put into sqlparse first, and those found are counted.
"""

import argparse
import ast
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import mutation_kit as kit

from ci_eval.cache import Cache
from ci_eval.config.tree import Tree
from ci_eval.sources import fetch_source
from ci_eval.testgen.options import TargetOptions
from ci_eval.trust import Trust
from ci_eval.worker.testgen.python.mutmut_adapter import REQUIREMENT

SIX = ("sqlparse==0.6.1", "isort==9.0.2", "tomlkit==0.15.3", "markdown==3.11.4", "mistune==3.4.0", "marshmallow==4.4.0")
CRASHES = ("[][0]", "{}['key']", "None.name", "1 / 0", "len(None)")
# What the plainest use runs is left alone, as a crash there would hide all the others.
PLAIN_USE = "import sqlparse; sqlparse.format('select a, b from t where c = 1;', reindent=True)"


def install(requirement, work):
    """For its dependencies and its metadata. Tests import the unpacked copy, which comes first on the path."""
    python = work / "venv/bin/python"
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        subprocess.run([*pip, "pytest", "coverage", "hypothesis", "libcst", "ruff"], check=True)
        subprocess.run([*pip, "--no-deps", REQUIREMENT], check=True)
    subprocess.run([*pip, requirement], check=True)
    return python


def unpack(requirement, folder, work):
    name, version = requirement.split("==")
    source = TargetOptions(source={"type": "pypi", "name": name, "version": version}).source
    shutil.rmtree(folder, ignore_errors=True)
    for file in fetch_source(source, Tree.of_folder(work), Cache(work / "cache"), os.environ, Trust()).files:
        (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        (folder / file.path).write_bytes(file.data)
    return name if (folder / name).is_dir() else f"src/{name}"


def covered(python, project, src, *command):
    settings = ["--rcfile", os.devnull]
    path = {"PYTHONPATH": str((project / src).parent), "PYTHONDONTWRITEBYTECODE": "1"}
    kit.timed([python, "-m", "coverage", "run", *settings, "--branch", f"--source={src}", *command], project, **path)
    kit.timed([python, "-m", "coverage", "json", *settings], project)
    return json.loads((project / "coverage.json").read_text())


def plant(python, project, src, seed):
    """At the start of ten `if` bodies that the maintainers' tests run, drawn from as many functions."""
    (project / "plain.py").write_text(PLAIN_USE)
    plain, tested = (
        covered(python, project, src, *each)["files"] for each in (["plain.py"], ["-m", "pytest", "tests"])
    )
    places = {}
    for path in sorted(tested.keys() - {f"{src}/cli.py"}):
        rare = set(tested[path]["executed_lines"]) - set(plain[path]["executed_lines"])
        for function in ast.walk(ast.parse((project / path).read_text())):
            firsts = [each.body[0] for each in ast.walk(function) if isinstance(each, ast.If)]
            fitting = [each for each in firsts if each.lineno in rare and not isinstance(each, ast.Raise)]
            if isinstance(function, ast.FunctionDef) and fitting:
                places[path, function.lineno] = fitting
    rng = random.Random(seed)
    chosen = [(path, rng.choice(places[path, line])) for path, line in rng.sample(sorted(places), 10)]
    for number, (path, node) in enumerate(sorted(chosen, key=lambda each: -each[1].lineno)):
        lines = (project / path).read_text().split("\n")
        lines.insert(node.lineno - 1, f"{' ' * node.col_offset}{CRASHES[number % 5]}  # planted {number}")
        (project / path).write_text("\n".join(lines))


def measure(requirement, options, work):
    is_planted = options.plant is not None
    folder = work / (requirement.partition("==")[0] + f"-planted-{options.plant}" * is_planted)
    project = folder / "project"
    python, src = install(requirement, work), unpack(requirement, project, work)
    if is_planted:
        plant(python, project, src, options.plant)
    for name in ("test", "tests", "benchmark", "benchmarks"):
        shutil.rmtree(project / name, ignore_errors=True)
    source = {"type": "local", "path": "project", "src_path": src}
    repository = {"source": source, "runner_command": str(python), "setup_commands": []}
    suite = {"kind": "optimizer", "scope": "package", "patience": 0, "minutes": options.minutes}
    (folder / "ci-eval.yml").write_text(
        json.dumps({"version": 1, "suites": {"tests": suite | {"repository": repository}}})
    )
    flags = ["--sandbox", "process", "--jobs", "1", "--cache", work / "cache"]
    cost = kit.timed([sys.executable, "-m", "ci_eval", "run", *flags], folder)
    report = json.loads((folder / "ci-eval-out/report.json").read_text())
    cases = [case["head"] for case in report["suites"][0]["cases"] if case["head"].get("tallies")]
    if not cases:
        raise SystemExit(f"the optimizer did not run; see {folder / 'log.txt'}")
    for kind, name in (("files", "generated"), ("bug_files", "bugs")):
        (project / name).mkdir()
        for path, text in (each for case in cases for each in case["details"][kind].items()):
            (project / name / Path(path).name).write_text(text, encoding="utf-8")
    pytest = ["-m", "pytest", "-c", os.devnull, "--rootdir", ".", "-q", "-p", "no:cacheprovider"]
    totals = covered(python, project, src, *pytest, "--junitxml=junit.xml", "generated")["totals"]
    ran = ElementTree.parse(project / "junit.xml").getroot()[0].attrib
    killed, mutants = (sum(case["tallies"]["mutation_score"][side] for case in cases) for side in (0, 1))
    row = {
        "package": requirement,
        "modules": len(cases),
        "branches": f"{totals['covered_branches'] / totals['num_branches']:.1%} of {totals['num_branches']}",
        "mutants": f"{killed / mutants:.1%} of {mutants:g}",
        "tests": int(ran["tests"]),
        "failing": int(ran["failures"]) + int(ran["errors"]),
        "suspected bugs": sum(len(case["details"]["bugs"]) for case in cases),
        "CPU s in the loop": round(sum(case["details"]["cpu_seconds"] for case in cases)),
        "wall s in all": cost["wall"],
        "load": round(os.getloadavg()[0], 1),
    }
    if is_planted:
        shown = subprocess.run([python, *pytest, "--tb=short", "bugs"], cwd=project, capture_output=True, text=True)
        row["planted crashes found"] = len(set(re.findall(r"# planted \d+", shown.stdout)))
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", default=SIX)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--plant", type=int, metavar="SEED")
    parser.add_argument("--work", type=Path, help="keep the packages, the suites and the logs here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for requirement in options.packages if options.plant is None else SIX[:1]:
            print(json.dumps(measure(requirement, options, (options.work or Path(temporary)).resolve())), flush=True)


if __name__ == "__main__":
    main()
