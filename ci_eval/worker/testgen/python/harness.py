"""Turns tests into plain callables: directly where they need no fixtures, and else through one pytest collection."""

from __future__ import annotations

import contextvars
import importlib.util
import os
import random
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import pytest
from _pytest.config.findpaths import load_config_dict_from_file
from _pytest.runner import runtestprotocol

from ...toolchains.pytest.configs import PYTEST_CONFIGS
from ...toolchains.pytest.plain_options import PlainOptions
from .limits import attempt, in_child
from .session_fixtures import SharedSessionFixtures
from .slow_calls import keep_slow_results

T = TypeVar("T")
# With `key`, and either `node` (one of the project's own) or `source`, `name` and `direct`.
Spec = Mapping[str, Any]
Runnable = Callable[[], object]

_LOAD_SECONDS = 10
_QUIET = ["-q", "--tb=no", "--assert=plain", "--capture=no", "-p", "no:randomly", "-p", "no:sugar"]


class Unrunnable(Exception):
    """A test could not be loaded, or was skipped."""


def with_runnables(specs: Sequence[Spec], action: Callable[[list[Runnable]], T]) -> T | None:
    """The result of `action` in a fork, given one callable for each generated test; None if the fork dies."""

    def work() -> T | None:
        with tempfile.TemporaryDirectory() as folder:
            is_of_routes = specs[0].get("route")
            os.chdir(os.curdir if is_of_routes else folder)
            if all(spec["direct"] for spec in specs):
                return action([load(spec["source"], spec["name"]) for spec in specs])
            for number, spec in enumerate(specs):
                with open(os.path.join(folder, f"test_candidate_{number}.py"), "w", encoding="utf-8") as file:
                    file.write(spec["source"])
            arguments = project_arguments(folder) if is_of_routes else bare_arguments(folder)
            plugins = [SharedSessionFixtures()] if is_of_routes else []
            return under_pytest(arguments, lambda items: action(_by_file(specs, items)), plugins=plugins)

    return in_child(work)


def load(source: str, name: str) -> Runnable:
    namespace: dict[str, Any] = {"__name__": "test_candidate"}
    if error := attempt(lambda: exec(compile(source, "<test>", "exec", dont_inherit=True), namespace), _LOAD_SECONDS):
        return _refusal(f"{type(error).__name__}: {error}")
    runnable: Runnable = namespace.get(name) or _refusal("it defines no test")
    return runnable


def bare_arguments(folder: str) -> list[str]:
    """Generated tests must stand alone, so they get none of the project's settings or plugins."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    alone = ["-c", os.devnull, "--noconftest", "-p", "no:cacheprovider"]
    # A model that knows of it reaches for `mocker`.
    alone += ["-p", "pytest_mock"] if importlib.util.find_spec("pytest_mock") else []
    return [*alone, "--rootdir", folder, "--basetemp", os.path.join(folder, "tmp"), folder]


def project_arguments(folder: str) -> list[str]:
    """Tests of routes use the project's fixtures, so they run in its folder, with its settings and plugins."""
    sys.path.append(os.getcwd())  # as `python -m pytest` has it
    # pytest would look for its settings beside the tests, and those lie outside the project.
    present = filter(os.path.isfile, PYTEST_CONFIGS)
    configs = (name for name in present if load_config_dict_from_file(Path(name)) is not None)
    settings = ["-c", next(configs, os.devnull), "--noconftest", "-o", f"cache_dir={folder}/cache"]
    settings += ["-o", "python_files=test_*.py", "-o", "python_classes=Test", "-o", "python_functions=test"]
    return [*settings, "--rootdir", os.curdir, "--basetemp", os.path.join(folder, "tmp"), folder]


def under_pytest(
    arguments: Sequence[str],
    action: Callable[[list[pytest.Item]], T],
    on_exit: Callable[[int], None] = lambda code: None,
    plugins: Sequence[object] = (),
) -> T:
    results: list[T] = []
    faults: list[Exception] = []
    collection_errors.clear()

    class Plugin(PlainOptions):
        def pytest_collectreport(self, report: pytest.CollectReport) -> None:
            if report.failed:
                collection_errors[report.nodeid] = last_error(str(report.longrepr))

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
            if call.excinfo:
                _raised.append(call.excinfo.value)
            # pytest's own report would format the traceback, which costs more than most tests.
            outcome: Any = "failed" if call.excinfo else "passed"
            phase: Any = call.when
            return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, phase)

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtestloop(self, session: pytest.Session) -> bool:
            session.config.pluginmanager.unregister(name="terminalreporter")
            try:
                results.append(action(session.items))
            except Exception as error:
                faults.append(error)
            return True

    try:
        on_exit(pytest.main([*_QUIET, "--continue-on-collection-errors", *arguments], plugins=[Plugin(), *plugins]))
    except (Exception, SystemExit):  # of a project's plugin, as it starts or tidies up
        traceback.print_exc()
        on_exit(pytest.ExitCode.INTERNAL_ERROR)
    if faults:
        raise faults[0]
    return results[0] if results else action([])


collection_errors: dict[str, str] = {}  # of the last pytest in this process, by file or folder
_raised: list[BaseException] = []


def last_error(log: str) -> str:
    marked = re.findall(r"^(?:E |ERROR: |.*: error: )\s*(\S.*)", log, re.MULTILINE)
    return str(marked[-1] if marked else log.strip().rpartition("\n")[2])


def run_items(items: Sequence[pytest.Item], *, keeps_session: bool = False) -> None:
    """With `keeps_session`, the fixtures of the session, such as a database, stay for the next test."""
    if keeps_session:
        keep_slow_results()
    for item in items:
        _raised.clear()
        # pytest tears down whatever the next item does not lie in.
        runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.session) if keeps_session else None)
        # unittest's cases report through the item and not by raising.
        _raised.extend(each.value for each in vars(item).pop("_excinfo", ()))
        expected = item.get_closest_marker("xfail")
        if expected and all(expected.args):
            if not _raised and expected.kwargs.get("strict"):
                raise AssertionError("it passed, though it is marked as sure to fail")
        elif _raised:
            raise _raised[0]


def run_shuffled(folder: str, seed: int, seconds: float, flags: Sequence[str], *, of_routes: bool) -> dict[str, bool]:
    """Whether each test in a folder passes, by name, when all run in one process in a random order, routes first."""

    def run_all(items: list[pytest.Item]) -> dict[str, bool]:
        passed: dict[str, bool] = {}
        context = contextvars.copy_context()  # what one test leaves in it, the next will see under plain pytest too
        for item in sorted(
            random.Random(seed).sample(items, len(items)), key=lambda each: not _is_of_routes(each.path)
        ):
            name = item.nodeid.split("::")[1].partition("[")[0]
            test = partial(context.run, run_items, [item], keeps_session=of_routes)
            failed = attempt(test, seconds, wall_seconds=2 * seconds)
            passed[name] = passed.get(name, True) and not failed
        return passed

    *options, _ = (project_arguments if of_routes else bare_arguments)(folder)
    files = sorted(Path(folder).glob("test_*.py"))
    return under_pytest([*options, *flags, *map(str, files)], run_all)


def _is_of_routes(path: Path) -> bool:
    return bool(re.search(r"_routes(_\d+)?$", path.stem))


def _by_file(specs: Sequence[Spec], items: list[pytest.Item]) -> list[Runnable]:
    files = [f"test_candidate_{number}.py" for number in range(len(specs))]
    keeps_session = bool(specs[0].get("route"))
    return [runner([item for item in items if item.path.name == file], file, keeps_session) for file in files]


def runner(items: list[pytest.Item], file: str, keeps_session: bool = False) -> Runnable:
    if not items:
        return _refusal(collection_errors.get(file, "pytest did not collect it"))
    return lambda: run_items(items, keeps_session=keeps_session)


def _refusal(reason: str) -> Runnable:
    def refuse() -> None:
        raise Unrunnable(reason)

    return refuse
