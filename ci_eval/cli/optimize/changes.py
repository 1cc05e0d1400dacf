"""For `--base`: finds the lines that a change touches, and says which of them the project's tests do not check."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ci_eval.config.git import git, repository_root, resolve_commit
from ci_eval.errors import ConfigError
from ci_eval.languages import all_languages, is_test_file
from ci_eval.report.escape import one_line
from ci_eval.results import CaseResult

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_UNTRIED = {
    "no tests": "no test of the project's was found and run; if it has some, name them in `runner_extra_args`",
    "import": "their lines run while the project or its tests are imported, before any mutant is switched on",
    "time": "time ran out to try the project's tests on them; raise --minutes",
}


def changed_lines(project: Path, ref: str) -> dict[str, list[int]]:
    """By path from the project: those that differ, as the files are now, from where the change left `ref`."""
    if not (root := repository_root(project)):
        raise ConfigError(f"{project} is not in a git repository, so --base has nothing to compare; leave it out")
    start = git(root, "merge-base", resolve_commit(root, ref), "HEAD").decode().strip()
    suffixes = tuple(suffix for each in all_languages() if each.target_module for suffix in each.suffixes)
    diff = ("--literal-pathspecs", "diff", "--relative", "--find-renames", "--no-ext-diff", "--no-color", start)
    found = {}
    # Each is a status and a path, or two paths for a file that was moved.
    for match in re.finditer(
        r"(?:R\d+\0([^\0]+)|([A-Z]))\0([^\0]+)\0", os.fsdecode(git(project, *diff, "--name-status", "-z"))
    ):
        old, status, path = match.groups()
        if status != "D" and path.endswith(suffixes):
            hunks = _HUNK.findall(git(project, *diff, "--unified=0", "--inter-hunk-context=0", "--", old or path, path))
            found[path] = [int(first) + step for first, count in hunks for step in range(int(count or 1))]
    for path in os.fsdecode(git(project, "ls-files", "--others", "--exclude-standard", "-z")).split("\0"):
        if path.endswith(suffixes) and (project / path).is_file():
            found[path] = list(range(1, (project / path).read_bytes().count(b"\n") + 2))
    return {path: lines for path, lines in found.items() if lines}


def describe_changes(results: Sequence[CaseResult]) -> Iterator[str]:
    missed = [(each.details["path"], mutant) for each in results for mutant in each.details["missed_by_existing"]]
    total = sum(each.tallies["mutation_score"][1] for each in results)
    if not total:
        yield "The changed lines have no mutants, so only their coverage is measured."
        return
    survivors = [(path, mutant) for path, mutant in missed if not mutant["untried"]]
    if tried := total - len(missed) + len(survivors):
        caught = sum(mutant["killed"] for _, mutant in survivors)
        yield (
            f"Of {tried:g} mutants on changed lines, {len(survivors)} survive the project's tests"
            + (f"; the new tests kill {caught} of those." if survivors else ".")
        )
    for (path, line), mutants in _by_line(survivors).items():
        left = [each for each in mutants if not each["killed"]]
        example = f", such as: {one_line(' '.join(left[0]['diff'].split()), 160)}" if left else ""
        yield f"{path}:{line}: {len(mutants)} survived, {len(left)} still do{example}"
    for cause, why in _UNTRIED.items():
        if untried := [(path, mutant) for path, mutant in missed if mutant["untried"] == cause]:
            places = one_line(", ".join(f"{path}:{line}" for path, line in _by_line(untried)), 200)
            caught = sum(mutant["killed"] for _, mutant in untried)
            yield (
                f"{len(untried)} mutants on changed lines are unchecked ({places}), as {why}. "
                f"The new tests kill {caught} of those."
            )


def describe_unmeasured(changed: Collection[str], results: Sequence[CaseResult]) -> Iterator[str]:
    """Or the silence about a changed file would pass for a clean result."""
    measured = {each.details["path"] for each in results}
    if paths := sorted(path for path in changed if path not in measured and not is_test_file(path)):
        yield f"Changed, but not measured: {one_line(', '.join(paths), 400)}."


def _by_line(mutants: Sequence[tuple[str, Mapping[str, Any]]]) -> dict[tuple[str, int], list[Mapping[str, Any]]]:
    by_line = defaultdict(list)
    for path, mutant in mutants:
        by_line[path, mutant["line"]].append(mutant)
    return dict(sorted(by_line.items()))
