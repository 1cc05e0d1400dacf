"""Reports the flawed holes of files, and fixes the files if asked."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ci_eval.cache import write_atomically
from ci_eval.cli.holes.targets import ChosenRepositories, open_jobs
from ci_eval.cli.holes.writing import explain_failure
from ci_eval.cli.terminal import say, show_table
from ci_eval.errors import EXIT_BLOCKED, EXIT_UNMEASURED, ConfigError
from ci_eval.run.request import RunRequest
from ci_eval.suites.holes.anchors import anchor
from ci_eval.suites.holes.hole import read_holes, write_holes
from ci_eval.suites.holes.options import ConfiguredRepository
from ci_eval.suites.holes.repository import Flaw, ResolvedHole
from ci_eval.suites.holes.survey import BrokenRepository, survey


def audit_files(targets: ChosenRepositories, request: RunRequest, *, file: Path | None, fix: bool) -> int:
    listed = _entries(targets, file)
    with open_jobs(targets, request) as context:
        results = survey([entry for _, entry in listed], targets.tree, 0, context, auditing=True)
    rows, code = [], 0
    for (path, entry), found in zip(listed, results, strict=True):
        name, flaws = entry.options.label, Counter(each.flaw for each in found.holes)
        for each in found.holes:
            if each.flaw:
                say(f"{name}:{each.hole.place}: {each.flaw}: {each.why}")
            elif _has_moved(each):
                say(f"{name}:{each.hole.place}: moved to {each.place}")
        counts = [len(entry.listed or ()), sum(map(_has_moved, found.holes)), *(flaws[flaw] for flaw in Flaw)]
        rows.append([name, *map(str, counts)])
        if isinstance(found, BrokenRepository):
            explain_failure(found)
            known = len(counts) if found.holes else 2  # only the tests can tell the last column
            rows[-1][known:] = "?" * (len(rows[-1]) - known)
            code = EXIT_UNMEASURED
        elif fix and flaws[None]:
            write_atomically(path, _fixed(found.holes))
            say(f"{name}: kept {flaws[None]} holes in {os.path.relpath(path)}")
        elif flaws[None] < len(found.holes):
            code = max(code, EXIT_BLOCKED)
    say("")
    show_table(["Repository", "Holes", "Moved", *(flaw.capitalize() for flaw in Flaw)], rows)
    if code == EXIT_BLOCKED:
        say("\n`--fix` drops the flawed holes of a file that has sound ones; `ci-eval holes generate` draws new ones.")
    return code


def _entries(targets: ChosenRepositories, file: Path | None) -> list[tuple[Path, ConfiguredRepository]]:
    if file is None:
        files = [(each.options.holes_file, each) for each in targets.all if each.options.holes_file]
        if not files:
            raise ConfigError("no repository has a `holes_file`; name the file to check")
        return [
            (
                targets.root / targets.tree.locate(path),
                ConfiguredRepository.load(each.options, each.section, targets.tree),
            )
            for path, each in files
        ]
    if not file.is_file():
        raise ConfigError(f"there is no file {file}; name a holes file")
    owners = [
        each
        for each in targets.all
        if each.options.holes_file and targets.root / targets.tree.locate(each.options.holes_file) == file.resolve()
    ]
    if not owners and len(targets.all) > 1:
        raise ConfigError(f"cannot tell which repository {file} is for; choose one with --filter")
    target = (owners or targets.all)[0]
    return [
        (file, ConfiguredRepository(target.options, target.section, tuple(read_holes(file.read_bytes(), str(file)))))
    ]


def _has_moved(each: ResolvedHole) -> bool:
    return each.place != each.hole.place


def _fixed(holes: Sequence[ResolvedHole]) -> bytes:
    return write_holes(anchor(each.cut, each.hole.kind) for each in holes if each.cut and not each.flaw)
