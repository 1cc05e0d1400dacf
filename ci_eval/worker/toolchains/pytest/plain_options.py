"""Keeps a project's options for pytest, but for those that trace, spread, stop or lint a run."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

# Their plugins make a test of each source file, which would let style decide a hole.
_LINTERS = ("flake8", "flakes", "pylint", "pycodestyle", "pydocstyle", "black", "isort", "ruff", "ruff_format", "mypy")


class PlainOptions:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        early_config.known_args_namespace.cov_source = []  # pytest-cov would start to trace here
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        settings = {"numprocesses": 0, "dist": "no", "tx": [], "maxfail": 0, "usepdb": False}
        for name, value in (settings | dict.fromkeys(_LINTERS, False)).items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        if getattr(config.option, "hypothesis_seed", "") is None:  # or each route would try other examples
            config.option.hypothesis_seed = "0"
        yield
