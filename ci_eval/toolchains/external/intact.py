"""Tests the intact project, and finds out which tests are steady and which shortcuts are safe for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ci_eval.errors import SetupError
from ci_eval.toolchains.base import IntactRun, Project
from ci_eval.toolchains.external.builder import Builder, BuildResult

# No compiler minds this, and every formatter and check of style does.
_UNTIDY = b"\n\n\n \t //" + b"  untidy" * 40 + b" \t \n\n\n"
_NOT_CODE = b"} ) this does not build ( {\n"
_LIMIT_FACTOR = 4
_TEST_MARGIN = 10
# A change can make much more be rebuilt than the intact run did, and a build that never ends is rare.
_BUILD_MARGIN = 300


def measure(
    builder: Builder, project: Project, sources: Sequence[str], shortcuts: Callable[[Any], Mapping[str, Any]]
) -> IntactRun:
    """Runs the suite three ways: as it is, with untidy sources, and with the shortcuts for what was learned."""
    intact = {path: project.contents[path] for path in sources}
    first = builder.run(intact, learn=True)
    if not first.passed:
        first = builder.run(intact)
    if not first.passed:
        cause = first.broken or next((f"{test}: {why}" for test, why in first.failed.items()), "none was found")
        raise SetupError(
            f"no test of {project.name} passes on the intact code ({cause}); check `setup_commands`, the runner's "
            "settings and `image`, and mind that tests have no network",
            first.log,
        )
    untidy = {path: data + _UNTIDY for path, data in intact.items()}
    one_source = dict(list(intact.items())[:1])
    ways: list[Callable[[], BuildResult]] = [
        lambda: builder.run(intact),
        lambda: builder.run(untidy),
        lambda: builder.run(one_source, shortcuts=shortcuts(first.learned)),
    ]
    runs = [[first], [ways[1]()], [ways[2]()]]
    if any(each[0].passed != first.passed for each in runs):
        # A difference that comes again is due to the way, and any other to chance.
        for way, outcomes in reversed(list(zip(ways, runs, strict=True))):
            outcomes.append(way())
    flaky = frozenset().union(*(each[0].passed ^ each[-1].passed for each in runs))
    passing = first.passed - flaky
    if not passing:
        raise SetupError(f"no test of {project.name} passes every time on the intact code; mend the flaky tests")
    broken = dict.fromkeys(sources, _NOT_CODE)
    if broken and passing <= builder.run(broken, shortcuts=shortcuts(first.learned)).passed:
        raise SetupError(
            f"the tests of {project.name} still pass when all of `{project.src_path or '.'}` is broken, so they use "
            "another copy of it; set `build_command` to what makes that copy, or correct `src_path`"
        )
    ignores_layout, has_shortcuts = (each[0].passed - flaky == passing for each in runs[1:])
    notes = [f"{project.name}: {note}" for note in dict.fromkeys(first.notes)]
    if not has_shortcuts:
        notes.append(f"{project.name}: its tests give other results with shortcuts, so none are taken.")
    typical = runs[1][0] if ignores_layout else first  # the first also pays for cold caches
    return IntactRun(
        passing=tuple(sorted(passing)),
        failing=tuple(sorted(first.failed.keys() - flaky)),
        flaky=tuple(sorted(flaky)),
        seconds=sum(cost for stage, cost in typical.costs.items() if "silence" not in stage),
        notes=tuple(notes),
        data={
            "ignores_layout": ignores_layout,
            "has_shortcuts": has_shortcuts,
            "learned": first.learned,
            "limits": _limits([outcome for each in runs for outcome in each]),
        },
    )


def _limits(outcomes: Sequence[BuildResult]) -> dict[str, float]:
    limits: dict[str, float] = {}
    for outcome in outcomes:
        for stage, cost in outcome.costs.items():
            margin = _BUILD_MARGIN if stage.endswith("build") else _TEST_MARGIN
            limits[stage] = max(limits.get(stage, 0), round(_LIMIT_FACTOR * cost + margin, 1))
    return limits
