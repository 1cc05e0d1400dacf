"""Skips for what this machine lacks. Under CI_EVAL_TEST_STRICT they are failures, so CI cannot pass by skipping."""

import functools
import os
import shutil
import sys
from pathlib import Path

import pytest

from ci_eval.errors import SandboxError
from ci_eval.sandbox import engine

PROJECT = Path(__file__).resolve().parents[2]


def lacking(reason):
    if os.environ.get("CI_EVAL_TEST_STRICT"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def need_program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


def need_shared(path):
    """Outside data, which is read in place from a folder beside the checkout. Only for an extra check."""
    found = PROJECT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"../shared/{path} is not here")
    return found


def need_engine():
    if not _engine_answers():
        lacking("no Docker engine answers")


@functools.cache
def _engine_answers():
    try:
        engine.connect(os.environ).close()
    except SandboxError:
        return False
    return True


# A project's keys for using the pytest that runs these tests. Its plugins would double the time that each start takes.
OWN_PYTEST = {"runner_command": sys.executable, "setup_commands": [], "env": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]}
