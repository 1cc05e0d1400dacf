"""Turns the first error of a project's tests into the setting that is likely to mend it."""

from __future__ import annotations

import re

from ci_eval.errors import SetupError

_FIXES = (
    (
        r"ImproperlyConfigured|AppRegistryNotReady",
        "name Django's settings, as in `env: [DJANGO_SETTINGS_MODULE=tests.settings]`",
    ),
    (
        r"No module named '(\w+)|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)",
        'add the package that provides `{name}` to `packages`, as in `packages: ["{name}"]`',
    ),
    (r"ZoneInfoNotFoundError", "add `packages: [tzdata]`"),
    (r"fixture '(\w+)' not found", "add the pytest plugin that provides the fixture `{name}` to `packages`"),
    (
        r"unrecognized arguments: (\S+)|Unknown config option: (\w+)|'(\w+)' not found in `markers`",
        "add the pytest plugin that knows `{name}` to `packages`",
    ),
    (r"async def functions are not natively supported", "add `packages: [pytest-asyncio]`"),
    (
        r"Cannot find module|Failed to resolve (?:entry|import)|ERR_MODULE_NOT_FOUND",
        "the tests need a file that is built; give `build_command` and `build_args`, such as `npm` and `[run, build]`",
    ),
    (
        r"(?i)name resolution|getaddrinfo|connection refused|network is unreachable|ECONNREFUSED|UnknownHost|dial tcp",
        "tests have no network and no services, so name those that need none in `runner_extra_args`",
    ),
    (r"cannot run ([\w./-]+):|([\w.-]+): (?:command )?not found", "give an `image` that has `{name}`"),
    (r"KeyError: '([A-Z][A-Z\d_]+)'", "set the variable, as in `env: [{name}=value]`"),
)
_OTHERWISE = (
    "give what the tests lack in `packages`, `env`, `setup_commands` or `image`, "
    "or name the tests that can run with no network in `runner_extra_args`"
)


def likely_fix(error: str) -> str:
    for pattern, fix in _FIXES:
        if match := re.search(pattern, error):
            return fix.format(name=next(filter(None, match.groups()), ""))
    return _OTHERWISE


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
