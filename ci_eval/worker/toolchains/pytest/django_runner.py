"""A pytest plugin that runs a Django project's tests under its own `manage.py test` and `TEST_RUNNER`.

Those run until Django would look for the tests, and pytest goes on from there, inside whatever they have set up. The
runner also makes the databases. Copied into the project's environment, so it imports nothing of ours.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import pytest

_SETTINGS = "DJANGO_SETTINGS_MODULE"
_USUAL_PATTERN = "test*.py"


class _Reached(BaseException):
    """Leaves the project's code at the point where ours takes over. No `except Exception` of its own can stop that."""


def _stop(*arguments: Any, **options: Any) -> NoReturn:
    raise _Reached


@contextmanager
def _replaced(owner: Any, name: str, stand_in: Callable[..., Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, stand_in)
    try:
        with suppress(_Reached):
            yield
    finally:
        setattr(owner, name, original)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    """Before pytest-django reads the settings, which often look for "test" in the command line."""
    begin_test_command()
    early_config.pluginmanager.register(_TestCommand(list(sys.argv)))


def begin_test_command() -> None:
    """Runs `manage.py test` up to where it hands over to Django."""
    from django.core.management import ManagementUtility

    command = json.loads(os.environ["CI_EVAL_DJANGO"])
    sys.argv[:] = [command["script"] or "manage.py", "test", *command["options"]]
    if command["script"]:
        # It may load variables, extend the path, or choose other settings for tests.
        found = os.environ.pop(_SETTINGS, None) if command["chooses_settings"] else None
        sys.path.insert(0, os.path.dirname(os.path.abspath(command["script"])))
        with _replaced(ManagementUtility, "execute", _stop):
            runpy.run_path(command["script"], run_name="__main__")
        if found:
            os.environ.setdefault(_SETTINGS, found)


class _TestCommand:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._has_begun = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        from django.core.management import ManagementUtility
        from django.test.runner import DiscoverRunner

        if self._has_begun or not _has_usable_runner():
            return None
        self._has_begun, statuses = True, []

        def go_on(runner: Any, *arguments: Any, **options: Any) -> NoReturn:
            config.pluginmanager.register(_RunnersFixtures(runner))
            if runner.pattern not in (None, _USUAL_PATTERN):
                config.addinivalue_line("python_files", runner.pattern)
            statuses.append(config.hook.pytest_cmdline_main(config=config))
            raise _Reached

        with _blocker(config).unblock(), _replaced(DiscoverRunner, "build_suite", go_on):
            ManagementUtility(self._command).execute()
        return statuses[0] if statuses else None


def _has_usable_runner() -> bool:
    """Another kind starts pytest or nose itself. One from a package that only CI installs writes reports."""
    from django.conf import settings
    from django.test.runner import DiscoverRunner
    from django.test.utils import get_runner

    try:
        runner = get_runner(settings)
    except ModuleNotFoundError as error:
        if error.name != settings.TEST_RUNNER.partition(".")[0]:
            raise
        return False
    return isinstance(runner, type) and issubclass(runner, DiscoverRunner) and "nose" not in runner.__module__


def _blocker(config: Any) -> Any:
    from pytest_django import plugin

    return (
        config.stash[plugin.blocking_manager_key]
        if hasattr(plugin, "blocking_manager_key")
        else plugin._blocking_manager
    )


class _RunnersFixtures:
    """In place of pytest-django's fixtures of the same names."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        runner.interactive, runner.parallel, runner.verbosity = False, 1, 0

    def pytest_sessionstart(self, session: Any) -> None:
        _blocker(session.config).unblock()  # Django's runner lets any code use a database

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        def is_chosen(item: Any) -> bool:
            if isinstance(item.parent.parent, pytest.Class):  # the way to hide a base class from unittest
                return False
            tags = {tag for each in ("cls", "function") for tag in getattr(getattr(item, each, None), "tags", ())}
            return not tags & self._runner.exclude_tags and (not self._runner.tags or bool(tags & self._runner.tags))

        items[:] = filter(is_chosen, items)

    @pytest.fixture(autouse=True, scope="session")
    def django_test_environment(self) -> None:
        """The runner has set it up."""

    @pytest.fixture(scope="session")
    def django_db_setup(self, request: Any) -> Iterator[None]:
        from django.db import connections
        from django.test.runner import DiscoverRunner

        runner, classes = self._runner, _django_classes(request.session)
        named = [getattr(each, "databases", ()) for each in classes]
        aliases = {alias for each in named for alias in (connections if each == "__all__" else each)} or {"default"}
        is_serialized = any(getattr(each, "serialized_rollback", False) for each in classes)
        made = runner.setup_databases(
            aliases=dict.fromkeys(aliases, is_serialized), serialized_aliases=aliases if is_serialized else set()
        )
        if type(runner).run_suite is not DiscoverRunner.run_suite:  # it may load data first
            with _replaced(DiscoverRunner, "run_suite", _stop):
                runner.run_suite(unittest.TestSuite())
        yield
        with suppress(Exception):  # which must not fail the test that came last
            runner.teardown_databases(made)

    @pytest.fixture(autouse=True, scope="class")
    def _databases_for_plain_unittest(self, request: Any) -> None:
        from django.test import SimpleTestCase

        is_plain = request.cls and not issubclass(request.cls, SimpleTestCase)
        if is_plain and any(each.databases for each in _django_classes(request.session)):
            request.getfixturevalue("django_db_setup")


def _django_classes(session: Any) -> set[Any]:
    from django.test import SimpleTestCase

    classes = {getattr(item, "cls", None) for item in session.items}
    return {each for each in classes if each and issubclass(each, SimpleTestCase)}
