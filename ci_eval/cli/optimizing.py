"""Turns the flags of `ci-eval optimize` into a config, and its report into files and a table."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_eval.cache import write_atomically
from ci_eval.cli.terminal import say, show_table
from ci_eval.config.git import repository_root
from ci_eval.config.schema import Config, RootOptions, load_config
from ci_eval.config.section import Section
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.errors import ConfigError
from ci_eval.report import summary
from ci_eval.report.escape import one_line
from ci_eval.report.outputs import write_outputs
from ci_eval.results import CaseResult, Report, Verdict
from ci_eval.suites.optimizer.marks import DEFAULT_FILE, ID_PATTERN, read_marks, write_marks
from ci_eval.suites.optimizer.output import BUGS_FOLDER, TESTS_FOLDER, write_tests

_DEFAULT_MINUTES = 5
_METRICS = ("line_coverage", "branch_coverage", "mutation_score")


@dataclass(frozen=True)
class _WithoutClutter(FolderStore):
    """Our own output and a virtual environment are no part of a project, even where git does not say so."""

    out: str = ""

    def names(self, folder: str) -> list[str]:
        names = super().names(folder)
        clutter = [name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")]
        clutter += [f"{self.out}/"] if self.out.startswith(f"{folder}/".lstrip("/")) else []
        # Or marking a bug would install the project anew.
        marks = f"{folder}/{DEFAULT_FILE}".lstrip("/")
        return [name for name in names if not name.startswith(tuple(clutter)) and name != marks]


def make_config(
    project: Path,
    src: str | None,
    keys: Mapping[str, Any],
    existing_tests: bool,
    config: Path | None,
    policy: Path | None,
    out: Path,
) -> Config:
    project = _folder(project)
    for flag, file in (("--config", config), ("--policy", policy)):
        if file and not file.is_file():
            raise ConfigError(f"there is no file {file}; give {flag} one that exists")
    home = config.resolve().parent if config else project
    places = [repository_root(project) or project, home, *([policy.resolve().parent] if policy else [])]
    root = Path(os.path.commonpath(places))
    store = _WithoutClutter(root, os.path.relpath(out.resolve(), root))
    tree = Tree(store, "/".join(home.relative_to(root).parts))
    source = {"type": "local", "path": os.path.relpath(project, home), "src_path": src}
    suite = {key: value for key, value in keys.items() if value is not None}
    suite |= {
        "kind": "optimizer",
        "repository": {"source": source, "name": project.name, "existing_tests": existing_tests},
    }
    if "iterations" not in suite:
        suite.setdefault("minutes", _DEFAULT_MINUTES)
    for key, file in (("policy", policy), ("bugs", project / DEFAULT_FILE)):
        if file and file.is_file():
            suite[key] = os.path.relpath(file.resolve(), home)
    given = load_config(tree, config.name) if config else None
    return Config(
        options=(given.options if given else RootOptions(suites={})).model_copy(update={"suites": {"optimize": suite}}),
        models=given.models if given else {},
        suites={"optimize": Section.from_value(suite, "the flags")},
        tree=tree,
    )


def command_line(project: Path, src: str | None, keys: Mapping[str, Any], existing_tests: bool) -> str:
    flags = [part for key, value in {"src": src, **keys}.items() if value for part in (f"--{key}", str(value))]
    return shlex.join(["ci-eval", "optimize", str(project), *flags, *["--existing-tests"][:existing_tests]])


def mark_bugs(project: Path, confirmed: list[str], dismissed: list[str]) -> None:
    path = _folder(project) / DEFAULT_FILE
    for id in (*confirmed, *dismissed):
        if not re.fullmatch(ID_PATTERN, id):
            raise ConfigError(f"{id!r:.40} is not the id of a suspected bug; give the 12 characters that a run printed")
        if id in confirmed and id in dismissed:
            raise ConfigError(f"{id} cannot be both confirmed and dismissed; choose one")
    marks = read_marks(path.read_bytes(), str(path)) if path.is_file() else {}
    marks.update(dict.fromkeys(confirmed, "confirmed"))
    marks.update(dict.fromkeys(dismissed, "dismissed"))
    write_atomically(path, write_marks(marks))
    say(f"Marked in {path}; commit it, and later runs will remember.")


def deliver(report: Report, project: Path, out: Path, *, as_json: bool) -> None:
    cases = [case for suite in report.suites for case in suite.cases if case.head]
    results = [case.head for case in cases if case.head and case.head.measured]
    # A run that measured nothing leaves the tests of the last one alone.
    written = write_tests(results, out) if results else []
    write_outputs(report, out)
    if as_json:
        return
    if results:
        headers = ("module", "stopped by", "tests", "lines", "branches", "mutants", "flaky")
        show_table(headers, sorted(map(_row, results)), labels=2)
    for case in cases:
        if case.errored and case.head:
            say(f"{case.id}: {case.head.reason}")
    for note in (*(note for suite in report.suites for note in suite.notes), *report.notes):
        say(note)
    bugs = [(each.details["module"], bug) for each in results for bug in each.details["bugs"]]
    for module, bug in bugs:
        if bug["status"] != "dismissed":
            say(f"{bug['status'].capitalize()} bug {bug['id']} in {module}: {one_line(bug['error'], 160)}")
    if any(name.startswith(BUGS_FOLDER) for name in written):
        mark = f"ci-eval optimize {shlex.quote(str(project))} --confirm ID"
        say(f"Tests that show them are in {out / BUGS_FOLDER}. Mark one with `{mark}` or `--dismiss ID`.")
    say(summary.spend_sentence(report))
    if report.verdict is Verdict.UNMEASURED:
        say(summary.headline(report))
    if count := sum(each.details["tests"] for each in results):
        say(f"Wrote {count} tests to {out / TESTS_FOLDER}; the report is {out / 'report.html'}")
    else:
        say(f"Wrote no tests; the report is {out / 'report.html'}")


def _row(result: CaseResult) -> tuple[str, ...]:
    details = result.details
    shares = [
        f"{part / whole:.1%} of {whole:g}" if whole else "none"
        for part, whole in map(result.tallies.__getitem__, _METRICS)
    ]
    return details["module"], details["stop"], str(details["tests"]), *shares, str(details["flaky"])


def _folder(project: Path) -> Path:
    if not project.is_dir():
        raise ConfigError(f"there is no folder {project}; give the project's root, and the code to test with --src")
    return project.resolve()
