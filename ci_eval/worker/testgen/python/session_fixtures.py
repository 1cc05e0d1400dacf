"""Lets tests that each have a file and a context of their own share the fixtures of the session."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar, copy_context
from typing import Any

import pytest


class SharedSessionFixtures:
    """A plugin. By itself, pytest sets up a fixture once for each file that imports it."""

    def __init__(self) -> None:
        self._first: dict[object, Any] = {}  # by function
        self._context: dict[ContextVar[Any], Any] = {}  # that they have set, as pushing Flask's does

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        if fixturedef.scope not in ("session", "package") or fixturedef.params:
            yield
            return
        first = self._first.setdefault(fixturedef.func, fixturedef)
        if first is not fixturedef and first.cached_result and not first.cached_result[2]:
            fixturedef.func = lambda **_: first.cached_result[0]
        before = copy_context()
        yield
        self._context |= {name: each for name, each in copy_context().items() if before.get(name, self) is not each}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        for variable, value in self._context.items():
            variable.set(value)
