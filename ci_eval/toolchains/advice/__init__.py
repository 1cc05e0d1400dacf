"""Finds the one cause of a failed set-up or test in what it printed, and words the lines of config that fix it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ci_eval.errors import SetupError
from ci_eval.toolchains.advice import dependencies, servers, settings, system
from ci_eval.toolchains.advice.rules import Rule, first_advice
from ci_eval.toolchains.base import Project

# A cause comes before what it causes: a wrong version or a missing header also makes a package fail to install.
_IN_SET_UP = (
    *dependencies.VERSIONS,
    *system.LIBRARIES,
    *dependencies.INSTALLING,
    *dependencies.GIT_HOSTS,
    *system.PROGRAMS,
    *settings.VARIABLES,
)
_IN_TESTS = (
    *(*dependencies.VERSIONS, *system.LIBRARIES, *dependencies.INSTALLING, *settings.VARIABLES, *servers.RULES),
    *(*settings.OTHERS, *dependencies.IMPORTS, *system.PROGRAMS),
)
_OTHERWISE = (
    "its log may show what the tests lack; give that in `services`, `env`, `packages` or `system_packages`, "
    "or name the tests that can run in `runner_extra_args`"
)


def known_fix(project: Project, *outputs: str) -> str | None:
    """For tests that fail. The first of `outputs` that shows a known cause decides."""
    return _first(_IN_TESTS, project, outputs)


def likely_fix(*outputs: str, project: Project | None = None) -> str:
    return known_fix(project or Project(name="", files=()), *outputs) or _OTHERWISE


def set_up_diagnosis(project: Project) -> Callable[[str], str | None]:
    """A recipe's `diagnose`."""
    return lambda output: _first((*_IN_SET_UP, *dependencies.DOWNLOADS, *servers.IN_SET_UP), project, [output])


def _first(rules: tuple[Rule, ...], project: Project, outputs: Sequence[str]) -> str | None:
    return next(filter(None, (first_advice(rules, project, each) for each in outputs)), None)


def check_most_tests_run(
    name: str, *, passing: int, failing: int, unloaded: int, error: str, fix: str, log: str
) -> None:
    """A few tests that happen to pass would judge the holes, and the score would pass for that of the whole suite."""
    if failing + unloaded > passing:
        lost = [f"{failing} fail"] * bool(failing) + [f"about {unloaded} do not load"] * bool(unloaded)
        raise SetupError(
            f"only {passing} tests of {name} pass on the intact code, while {' and '.join(lost)}. "
            f"The first error is {error:.400}; {fix}",
            log,
        )
