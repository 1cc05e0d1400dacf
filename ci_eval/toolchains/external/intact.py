"""Tests the intact project, and finds out which tests are steady and which shortcuts are safe for it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ci_eval.errors import SetupError
from ci_eval.languages.layout import describe_folders, is_under
from ci_eval.toolchains.advice import check_most_tests_run, likely_fix
from ci_eval.toolchains.base import IntactRun, Project
from ci_eval.toolchains.external.builder import Builder, BuildResult

# No compiler minds this, and every formatter and check of style does.
_UNTIDY = b"\n\n\n \t //" + b"  untidy" * 40 + b" \t \n\n\n"
_NOT_CODE = b"} ) this does not build ( {\n"
_TEST = re.compile(rb"\b(?:it|test)(?:\.\w+)?\(")
# Each takes a run of the tests, so the smaller ones share one.
_FOLDERS_TRIED = 8
_LIMIT_FACTOR = 4
_TEST_MARGIN = 10
# A change can make much more be rebuilt than the intact run did, and a build that never ends is rare.
_BUILD_MARGIN = 300


def measure(
    builder: Builder,
    project: Project,
    sources: Sequence[str],
    folders: Sequence[str],
    shortcuts: Callable[[Any], Mapping[str, Any]],
    on_progress: Callable[[str], None],
) -> IntactRun:
    """Runs the suite three ways: as it is, with untidy sources, and with the shortcuts for what was learned."""
    numbers = itertools.count(1)

    def run(changes: Mapping[str, bytes], **manner: Any) -> BuildResult:
        outcome = builder.run(changes, **manner)
        on_progress(f"run {next(numbers)} is done, and {len(outcome.passed):,} tests passed in it")
        return outcome

    intact = {path: project.contents[path] for path in sources}
    first = run(intact, learn=True, checks=None)
    if not first.passed:
        first = run(intact, checks=None)
    if not first.passed:
        cause = first.broken or _first_error(first) or "none was found"
        advice = likely_fix(cause, first.log, project=project)
        raise SetupError(f"no test of {project.name} passes on the intact code ({cause}); {advice}", first.log)
    lost = (data for path, data in project.contents.items() if path in first.unloaded)
    unloaded = max(sum(len(_TEST.findall(data)) for data in lost), len(first.unloaded))
    counts = {"passing": len(first.passed), "failing": len(first.failed) - len(first.unloaded), "unloaded": unloaded}
    fix = likely_fix(_first_error(first), first.log, project=project)
    check_most_tests_run(project.name, **counts, error=_first_error(first), fix=fix, log=first.log)
    untidy = {path: data + _UNTIDY for path, data in intact.items()}
    one_source = dict(list(intact.items())[:1])
    ways: list[Callable[[], BuildResult]] = [
        lambda: run(intact),
        lambda: run(untidy),
        lambda: run(one_source, shortcuts=shortcuts(first.learned)),
    ]
    runs = [[first], [ways[1]()], [ways[2]()]]
    if any(each[0].passed != first.passed for each in runs):
        # A difference that comes again is due to the way, and any other to chance.
        for way, outcomes in reversed(list(zip(ways, runs, strict=True))):
            outcomes.append(way())
    flaky = frozenset().union(*(each[0].passed ^ each[-1].passed for each in runs))
    passing = first.passed - flaky
    if not passing:
        raise SetupError(f"no test of {project.name} passes every time on the intact code; fix the flaky tests")
    # A test that runs a formatter or a linter would fail an answer that works.
    of_style = passing - runs[1][0].passed
    of_style = of_style if 2 * len(of_style) <= len(passing) else frozenset()
    passing -= of_style

    def is_used(*chosen: str) -> bool:
        broken = {path: _NOT_CODE for path in sources if any(is_under(path, folder) for folder in chosen)}
        return bool(broken) and not passing <= run(broken, shortcuts=shortcuts(first.learned)).passed

    largest = sorted(folders, key=lambda folder: -sum(is_under(path, folder) for path in sources))
    groups = [*([each] for each in largest[:_FOLDERS_TRIED]), largest[_FOLDERS_TRIED:]]
    used = sorted(folder for group in groups if is_used(*group) for folder in group)
    if sources and folders and not used:
        raise SetupError(
            f"the tests of {project.name} still pass when all of {describe_folders(folders)} is broken, so they use "
            "another copy of it; set `build_command` to what makes that copy, or correct `src_path`"
        )
    ignores_layout, has_shortcuts = (each[0].passed - flaky - of_style == passing for each in runs[1:])
    notes = [f"{project.name}: {note}" for note in dict.fromkeys(first.notes)]
    if of_style:
        notes.append(f"{project.name}: left out as tests of style: {describe_folders(sorted(of_style))}.")
    if not has_shortcuts:
        notes.append(f"{project.name}: its tests give other results with shortcuts, so none are taken.")
    typical = runs[1][0] if ignores_layout else first  # the first also pays for cold caches
    return IntactRun(
        passing=tuple(sorted(passing)),
        checks=tuple(first.checks),
        failing=tuple(sorted(first.failed.keys() - flaky - set(first.unloaded))),
        unloaded=first.unloaded,
        reasons=first.failed,
        folders=tuple(used),
        has_shortcuts=has_shortcuts,
        flaky=tuple(sorted(flaky)),
        seconds=sum(cost for stage, cost in typical.costs.items() if "silence" not in stage),
        notes=tuple(notes),
        data={
            "ignores_layout": ignores_layout and bool(sources),
            "learned": first.learned,
            "limits": _limits([outcome for each in runs for outcome in each]),
        },
    )


def _first_error(outcome: BuildResult) -> str:
    """That of a file which does not load, or else the commonest."""
    counts = Counter(outcome.failed.values())
    commonest_first = sorted(outcome.failed, key=lambda name: -counts[outcome.failed[name]])
    names = (name for name in (*outcome.unloaded, *commonest_first) if outcome.failed.get(name))
    return next((f"in {name}: {outcome.failed[name]}" for name in names), "")


def _limits(outcomes: Sequence[BuildResult]) -> dict[str, float]:
    limits: dict[str, float] = {}
    for outcome in outcomes:
        for stage, cost in outcome.costs.items():
            margin = _BUILD_MARGIN if stage.endswith("build") else _TEST_MARGIN
            limits[stage] = max(limits.get(stage, 0), round(_LIMIT_FACTOR * cost + margin, 1))
    return limits
