"""Tells pytest where a project's tests are, where it would not find them by itself."""

from __future__ import annotations

import posixpath
import re

from ci_eval.languages.layout import is_under
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.pytest.django import find_settings
from ci_eval.toolchains.pytest.manifest import Manifest
from ci_eval.worker.toolchains.pytest.configs import PYTEST_CONFIGS

_TAKES_VALUE = ("-k", "-m", "-p", "-o", "-c", "-W", "--ignore", "--deselect", "--rootdir", "--ignore-glob")
_PYTESTS_NAMES = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
# Each member of a workspace has a package or a module called `tests`, so they go by their whole paths.
_APART = ("--rootdir=.", "--import-mode=importlib", "-o", "consider_namespace_packages=true")


def pytest_arguments(project: Project) -> list[str]:
    files, extra = project.contents, project.options.runner_extra_args

    def exists(name: str) -> bool:
        name = posixpath.normpath(name.partition("::")[0])
        return name == "." or any(is_under(path, name) for path in files)

    def configures(key: bytes) -> bool:
        return any(re.search(rb"(?m)^\s*%b\s*[=:]" % key, files.get(name, b"")) for name in PYTEST_CONFIGS)

    arguments = []
    if not configures(b"python_files") and (find_settings(files) or not any(map(_PYTESTS_NAMES.fullmatch, files))):
        arguments += ["-o", "python_files=test*.py *_test.py *_tests.py"]  # as unittest and Django find them
    pairs = zip(("", *extra), extra, strict=False)
    if any(exists(each) for before, each in pairs if before not in _TAKES_VALUE):
        return [*arguments, *extra]
    if configures(b"testpaths") and project.options.runner_command is None:
        return [*arguments, *extra]
    members = [each.folder for each in Manifest(files).members()]
    members = [each for each in members if is_under(project.src_path, each)][-1:] or members
    places = [f"{each}/{name}" for each in members for name in ("tests", "test") if exists(f"{each}/{name}")]
    places += ["tests"] if exists("tests") else []  # as testbed does
    return [*arguments, *(_APART if places[1:] else ()), *places, *extra]
