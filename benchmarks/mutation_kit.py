"""Shared by the optimizer's benchmarks: real libraries, and plain coverage.py and mutmut as referees."""

import json
import os
import shutil
import subprocess
import sys
import time
import xml.etree.ElementTree as ElementTree
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.tree import Tree
from ci_eval.results import Cap
from ci_eval.run.context import open_context
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sources import fetch_source
from ci_eval.testgen.options import TargetOptions
from ci_eval.testgen.target import open_target
from ci_eval.trust import Trust

# mutmut's exit codes for a failed test and for a time-out.
CAUGHT = {1, 3, -24, 24, 36, 152, 255}


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    package: str  # its folder in the source distribution
    module: str

    def unpack(self, work):
        """A project that has the package and nothing else, so none of the library's own tests."""
        project = work / self.name
        if not project.exists():
            source = {"type": "pypi", "name": self.name, "version": self.version, "src_path": self.package}
            source = TargetOptions(source=source).source
            snapshot = fetch_source(source, Tree.of_folder(work), Cache(work / "cache"), os.environ, Trust())
            for file in snapshot.files:
                if snapshot.includes(file.path):
                    path = project / file.path.removeprefix("src/")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(file.data)
        return project

    @property
    def top(self):
        return self.module.partition(".")[0]

    def file(self, project):
        stem = self.module.replace(".", "/")
        return f"{stem}.py" if (project / f"{stem}.py").exists() else f"{stem}/__init__.py"

    def repository(self, path):
        source = {"type": "local", "path": path, "src_path": self.top}
        return {"source": source, "modules": [self.module], "runner_command": sys.executable, "setup_commands": []}


LIBRARIES = {
    each.module: each
    for each in (
        Library("inflection", "0.6.1", "inflection", "inflection"),
        Library("isodate", "0.7.2", "src/isodate", "isodate.isoduration"),
        Library("semver", "3.2.2", "src/semver", "semver.version"),
    )
}


def timed(command, folder, **variables):
    """Wall and CPU seconds, and the peak memory in MiB of the largest process."""
    started = time.monotonic()
    with open(folder / "log.txt", "ab") as log:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return {"wall": round(wall, 1), "cpu": round(cpu, 1), "mib": usage.ru_maxrss // 1024}


def with_tests(project, files, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(project, folder)
    (folder / "tests").mkdir()
    for name, text in files.items():
        (folder / "tests" / Path(name).name).write_text(text, encoding="utf-8")
    return folder


def plain_coverage(library, folder):
    """Shares of lines and branches, and the tests that fail under plain pytest."""
    coverage = [sys.executable, "-m", "coverage"]
    run = ["run", "--branch", f"--include={library.file(folder)}", "-m", "pytest", "-q", "--junitxml=junit.xml"]
    timed([*coverage, *run, "tests"], folder)
    timed([*coverage, "json", "-o", "coverage.json"], folder)
    totals = json.loads((folder / "coverage.json").read_text())["totals"]
    cases = list(ElementTree.parse(folder / "junit.xml").iter("testcase"))
    failing = [each for each in cases if each.find("failure") is not None or each.find("error") is not None]
    return {
        "tests": len(cases),
        "failing": [f"{each.get('classname').replace('.', '/')}.py::{each.get('name')}" for each in failing],
        "line_coverage": totals["covered_lines"] / totals["num_statements"],
        "branch_coverage": totals["covered_branches"] / totals["num_branches"],
    }


def mutmut_run(library, folder, failing=()):
    """Whether `mutmut run` catches each mutant, and what it took."""
    settings = {
        "source_paths": [library.top],
        "only_mutate": [library.file(folder)],
        "process_isolation": "forkserver",
        "pytest_add_cli_args_test_selection": ["tests", *(f"--deselect={each}" for each in failing)],
    }
    lines = ["[tool.mutmut]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items()), ""]
    (folder / "pyproject.toml").write_text("\n".join(lines))
    cost = timed([sys.executable, "-m", "mutmut", "run", "--max-children", "1"], folder)
    codes = json.loads((folder / "mutants" / f"{library.file(folder)}.meta").read_text())["exit_code_by_key"]
    if None in codes.values():
        raise SystemExit(f"mutmut did not finish; see {folder / 'log.txt'}")
    return {name: code in CAUGHT for name, code in codes.items()}, cost


@contextmanager
def open_session(library, folder, work):
    request = RunRequest(config=work / "ci-eval.yml", environ=os.environ, cache=work / "cache")
    with open_context(Cap(), trust_own(SandboxOptions(kind="process"), request), request, Progress()) as context:
        repository = TargetOptions(**library.repository(folder.name))
        snapshot = fetch_source(repository.source, Tree.of_folder(folder.parent), context.cache, os.environ, Trust())
        with open_target(snapshot, repository, context).session(library.module) as session:
            yield session


def our_verdicts(session):
    """The same verdicts as `mutmut_run`, from the optimizer's scorer, for the tests in the project's folder."""
    mutants = [each.id for each in session.module.mutants]
    killed = frozenset().union(*session.kills(session.existing().tests, mutants))
    return {name: name in killed for name in mutants}


def optimize(library, project, folder, **keys):
    """The case that `ci-eval run` reports, and what the command took."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(project, folder / "project")
    suite = {"kind": "optimizer", "repository": library.repository("project"), **keys}
    (folder / "ci-eval.yml").write_text(json.dumps({"version": 1, "suites": {"tests": suite}}))
    cost = timed([sys.executable, "-m", "ci_eval", "run", "--sandbox", "process", "--jobs", "1"], folder)
    case = json.loads((folder / "ci-eval-out" / "report.json").read_text())["suites"][0]["cases"][0]["head"]
    if not case["details"]:
        raise SystemExit(f"the optimizer did not run: {case['reason']}")
    return case, cost | {"loop_cpu": round(case["details"]["cpu_seconds"], 1)}
