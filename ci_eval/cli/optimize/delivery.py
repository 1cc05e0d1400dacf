"""Turns the report into files and a table."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from pathlib import Path

from ci_eval.cli.optimize.changes import describe_changes, describe_unmeasured
from ci_eval.cli.terminal import say, show_table
from ci_eval.listing import first_few
from ci_eval.report import summary
from ci_eval.report.escape import one_line
from ci_eval.results import CaseResult, Report, Verdict
from ci_eval.run.outputs import write_outputs
from ci_eval.suites.optimizer.output import BESIDE_USERS_FILE, BUGS_FOLDER, TESTS_FOLDER, write_tests

_METRICS = ("line_coverage", "branch_coverage", "mutation_score")


def deliver(report: Report, project: Path, out: Path, *, as_json: bool, changed: Collection[str] | None) -> None:
    """`changed` has the paths that `--base` found."""
    cases = [case for suite in report.suites for case in suite.cases if case.head]
    results = [case.head for case in cases if case.head and case.head.measured]
    # A run that measured nothing leaves the tests of the last one alone.
    written = write_tests(results, out) if results else []
    write_outputs(report, out)
    if as_json:
        return
    if results:
        headers = ("module", "stopped by", "tests", "lines", "branches", "mutants", "flaky")
        rows = sorted(_row(each.details["module"], each.details["stop"], [each]) for each in results)
        show_table(headers, rows + [_row("all", "", results)] * (len(rows) > 1), labels=2)
    for sentence in (*describe_changes(results), *describe_unmeasured(changed, results)) if changed and results else ():
        say(sentence)
    for case in cases:
        if case.errored and case.head:
            say(f"{case.id}: {case.head.reason}")
    for note in (*(note for suite in report.suites for note in suite.notes), *report.notes):
        say(note)
    bugs = [(each.details["module"], bug) for each in results for bug in each.details["bugs"]]
    for module, bug in sorted(bugs, key=lambda pair: pair[1]["rank"]):
        if bug["status"] != "dismissed":
            say(f"{bug['status'].capitalize()} bug {bug['id']} in {module}: {one_line(bug['error'], 160)}")
    if any(name.startswith(BUGS_FOLDER) for name in written):
        mark = f"ci-eval optimize {shlex.quote(str(project))} --confirm ID"
        say(f"Tests that show them are in {out / BUGS_FOLDER}. Mark one with `{mark}` or `--dismiss ID`.")
    if beside := [str(out / name) for name in written if name.endswith(BESIDE_USERS_FILE)]:
        say(f"Files that you made or edited were kept. The new text of each is beside it: {first_few(beside, 10)}.")
    say(summary.spend_sentence(report))
    if report.verdict is Verdict.UNMEASURED:
        say(summary.headline(report))
    if count := sum(each.details["tests"] for each in results):
        say(f"Wrote {count} tests to {out / TESTS_FOLDER}; the report is {out / 'report.html'}")
    else:
        say(f"Wrote no tests; the report is {out / 'report.html'}")


def _row(label: str, stop: str, results: list[CaseResult]) -> tuple[str, ...]:
    tallies = [[sum(each.tallies[name][side] for each in results) for side in (0, 1)] for name in _METRICS]
    shares = [f"{part / whole:.1%} of {whole:g}" if whole else "none" for part, whole in tallies]
    tests, flaky = (str(sum(each.details[name] for each in results)) for name in ("tests", "flaky"))
    return label, stop, tests, *shares, flaky
