"""`ci-eval optimize` on an application, with no model and one job, refereed by plain pytest and coverage.py.

    python benchmarks/application_tests.py PROJECT --src PATH --python PYTHON [--minutes 3] [--env NAME=VALUE ...]

PYTHON has the application's dependencies and the optimizer's tools. The application keeps its tests, for their fixtures
and base classes, but none of them is run or read for inputs. Its tests and migrations count for no branch.
A Django project needs pytest-django, and `--env DJANGO_SETTINGS_MODULE=...`.
"""

import argparse
import json
import os
import re
import shutil
import sys
import xml.etree.ElementTree as ElementTree
from importlib.resources import files
from pathlib import Path

import mutation_kit as kit

from ci_eval.toolchains.pytest.django import PLUGIN, runner_variables

TESTS, ROUTES = "ci-eval-out/tests", "test_*_routes*.py"
SETTINGS = "DJANGO_SETTINGS_MODULE"
NOT_COUNTED = "*/tests/*,*/tests.py,*/test.py,*/test_*.py,*/conftest.py,*/migrations/*,*/alembic/*"


def django_runner(project, variables, work):
    """The variables that the usual set-up would give a Django project, so that no network is needed."""
    if SETTINGS not in variables or not (project / "manage.py").exists():
        return {}
    (work / f"{PLUGIN}.py").write_bytes((files("ci_eval.worker.toolchains.pytest") / "django_runner.py").read_bytes())
    return runner_variables({"manage.py": b""}, None) | {"PYTHONPATH": str(work)}


def referee(project, options, variables):
    """The totals of coverage.py, and how many tests ran and failed. Django's runner gets the tests of its routes."""
    coverage = [options.python, "-m", "coverage"]
    run = [
        *coverage,
        "run",
        "--rcfile",
        os.devnull,
        "-a",
        "--branch",
        f"--source={options.src}",
        f"--omit={NOT_COUNTED}",
    ]
    pytest, tests, failing = ["-m", "pytest", "-q", "-o", "addopts=", "--junitxml=junit.xml", TESTS], 0, 0
    if SETTINGS in variables and (project / "manage.py").exists():
        kit.timed([*run, "manage.py", "test", TESTS, "--pattern", ROUTES], project, **variables)
        log = (project / "log.txt").read_text()
        tests = int(re.search(r"(?m)^Ran (\d+) test", log)[1])
        failing = len(re.findall(r"(?m)^(?:FAIL|ERROR): \S+ \(", log))
        pytest += ["--ignore-glob", f"*/{ROUTES}"]
    kit.timed([*run, *pytest], project, **variables)
    kit.timed([*coverage, "json", "--rcfile", os.devnull], project)
    ran = ElementTree.parse(project / "junit.xml").getroot()[0].attrib
    totals = json.loads((project / "coverage.json").read_text())["totals"]
    return totals, tests + int(ran["tests"]), failing + int(ran["failures"]) + int(ran["errors"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("--src", required=True)
    parser.add_argument("--python", required=True)
    parser.add_argument("--minutes", default="3")
    parser.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    project = options.project.resolve()
    work = project.with_name(f"{project.name}-work")
    work.mkdir(exist_ok=True)
    variables = dict(each.split("=", 1) for each in options.env)
    source = {"type": "local", "path": f"../{project.name}"}
    repository = {"source": source, "runner_command": options.python, "setup_commands": [], "services": []}
    repository["env"] = [
        f"{name}={value}" for name, value in (variables | django_runner(project, variables, work)).items()
    ]
    config = {"version": 1, "suites": {"tests": {"kind": "optimizer", "repository": repository}}}
    (work / "ci-eval.yml").write_text(json.dumps(config))
    out = project / "ci-eval-out"
    flags = ["--src", options.src, "--minutes", options.minutes, "--sandbox", "process", "--jobs", "1", "--out", out]
    cost = kit.timed([sys.executable, "-m", "ci_eval", "optimize", project, *flags, "--cache", "cache"], work)
    report = json.loads((out / "report.json").read_text())
    cases = [case["head"] for case in report["suites"][0]["cases"] if case["head"].get("tallies")]
    if not cases:
        raise SystemExit(f"the optimizer did not run; see {work / 'log.txt'}")
    # Running tests may write into the project, and the next run would then set it up anew.
    shutil.rmtree(work / "copy", ignore_errors=True)
    totals, tests, failing = referee(shutil.copytree(project, work / "copy"), options, variables)
    killed, mutants = (sum(case["tallies"]["mutation_score"][side] for case in cases) for side in (0, 1))
    row = {
        "application": project.name,
        "branches": f"{totals['covered_branches'] / totals['num_branches']:.1%} of {totals['num_branches']}",
        "lines": f"{totals['covered_lines'] / totals['num_statements']:.1%}",
        "mutants": f"{killed / mutants:.1%} of {mutants:g}",
        "tests": tests,
        "failing": failing,
        "suspected bugs": sum(len(case["details"]["bugs"]) for case in cases),
        "wall s in all": cost["wall"],
        "load": round(os.getloadavg()[0], 1),
    }
    print(json.dumps(row))


if __name__ == "__main__":
    main()
