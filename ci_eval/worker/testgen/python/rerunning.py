"""Runs finished test files in a fresh interpreter, where hashes, the order of the tests and the machine differ."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .harness import run_shuffled
from .limits import in_child, unconfined
from .machine import disguise_machine, other_variables
from .running import TEST_SECONDS
from .subject import start_framework

_FILE_SECONDS = 600
# They are slow, but some code notices pytest's import hook and its capture.
_PLAIN_PYTEST = ("--assert=rewrite", "--capture=fd")


def rerun(
    files: Mapping[str, str],
    import_roots: Sequence[str],
    seed: int,
    package: Sequence[str] = (),
    fixed: Sequence[str] = (),
    *,
    of_routes: bool = False,
    unset: Sequence[str] = (),
) -> dict[str, bool]:
    """Whether each test passed, by name. One that is missing did not.

    Every other seed runs them as users will, under plain pytest in the project's folder. The rest run in an empty one,
    unless they are tests of routes.
    """
    with tempfile.TemporaryDirectory() as folder:
        cwd, flags = (os.curdir, _PLAIN_PYTEST) if seed % 2 else (os.curdir if of_routes else folder, ())
        for name, source in files.items():
            with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                file.write(source)
        # A file, and not `-c` like the worker, so that a test which has recorded the stack fails.
        with open(program := os.path.join(folder, "rerun.py"), "w", encoding="utf-8") as file:
            file.write(f"import sys; sys.path[:] = {[*import_roots, *sys.path]!r}; import {__name__} as it\n")
            file.write(f"it.main({tuple(package)!r}, {of_routes})")
        env = {name: value for name, value in other_variables(folder, fixed).items() if name not in unset}
        with suppress(subprocess.TimeoutExpired):
            done = subprocess.run(
                [sys.executable, "-B", program, folder, cwd, str(seed), *flags],
                env=env | {"PYTHONHASHSEED": str(seed % (2**32 - 1) + 1)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_FILE_SECONDS,
            )
            with suppress(ValueError):
                return dict(json.loads(done.stdout))
    return {}


def main(package: tuple[str, ...], of_routes: bool) -> None:
    folder, cwd, seed, *flags = sys.argv[1:]

    def run() -> dict[str, bool]:
        disguise_machine((*package, os.path.join(folder, "test_")))
        start_framework()
        if "DJANGO_SETTINGS_MODULE" in os.environ and not of_routes:
            # Every runner of Django's changes some settings, and these tests run without pytest-django.
            importlib.import_module("django.test.utils").setup_test_environment(debug=False)
        os.chdir(cwd)
        seconds = (16 if of_routes else 4) * TEST_SECONDS
        with unconfined():
            return run_shuffled(folder, int(seed), seconds, flags, of_routes=of_routes)

    json.dump(in_child(run) or {}, sys.stdout)
