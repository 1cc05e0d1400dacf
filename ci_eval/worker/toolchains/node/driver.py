"""The runners of Node.js, started by the project's own command and read through reports in jest's format."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.processes import oom_kills
from ..external.build import Build, BuildBroken, ShortcutFailed
from .checks import Checks, reached
from .hooks import node_options, quoted_path
from .warm_typescript import WarmTypeScript


class NodeDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._cache = f"{os.environ['CI_EVAL_SCRATCH']}/transforms"
        self._typescript = WarmTypeScript()
        self._checks = Checks(settings["checks"], self._typescript)
        self._lacked_memory = False

    def kept_folders(self) -> list[str]:
        return []

    def warm_processes(self) -> list[int]:
        return self._typescript.pids

    def test(self, build: Build) -> None:
        checker, kills = self._typescript.checker, oom_kills()
        is_retry, self._lacked_memory = self._lacked_memory, False
        if not build.shortcuts:
            checker.stop()
        try:
            self._test(build)
        finally:
            # The intact code was tested without the checker, so the tests may need the memory that it holds.
            if oom_kills() > kills and checker.pids:
                self._lacked_memory = True
                raise ShortcutFailed
            if is_retry and oom_kills() == kills:
                checker.stop(for_good=True)

    def _test(self, build: Build) -> None:
        self._check_syntax(build)
        for step in reached(self._settings["builds"], build):
            status = build.run("workspace build", ["sh", "-c", step["script"]], spare=self.warm_processes())
            build.record_check(step["name"], not status)
        build.run_build_command(self.warm_processes())
        self._checks.reject_early(build)
        self._run_tests(build)
        self._checks.run(build)

    def _check_syntax(self, build: Build) -> None:
        """The runner would find this too, but only after starting a worker for every test file."""
        for path, intact in build.originals.items():
            is_typescript = path.endswith((".ts", ".tsx", ".mts", ".cts"))
            if is_typescript and (error := self._typescript.syntax_error(path, intact)):
                build.log = error
                raise build.unbuilt()

    def _run_tests(self, build: Build) -> None:
        selected, stops_early = build.shortcuts.get("files", []), bool(build.shortcuts.get("stop_early"))
        runner, has_probes = self._settings["runner"], build.shortcuts.get("probes")
        plan = {
            "runner": runner,
            "folder": build.folder,
            "extra": self._settings["extra"],
            "files": [os.path.abspath(path) for path in selected],
            "stopEarly": stops_early,
            "cache": self._cache if runner == "jest" and build.shortcuts.get("cache") else None,
        }
        Path(build.folder, "plan").write_text(json.dumps(plan))
        env = {"NODE_OPTIONS": node_options("node_hook.cjs"), "CI_EVAL_PLAN": f"{build.folder}/plan"}
        if runner == "node:test":
            env["NODE_OPTIONS"] += f" --test-reporter={quoted_path('node_test_reporter.cjs')}"
        probes = Path(build.folder, "probes")
        if has_probes:
            probes.touch()
            env |= {"NODE_OPTIONS": node_options("node_hook.cjs", "node_probes.cjs"), "CI_EVAL_PROBES": str(probes)}
        build.run("tests", self._settings["command"], env=env, spare=self.warm_processes())
        reported = set()
        for report in sorted(Path(build.folder).glob("report-*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
                reported |= {_record(build, file) for file in json.loads(report.read_bytes())["testResults"]}
        failed = {test.partition(" > ")[0] for test in build.failed}
        is_in_doubt = not reported.issuperset(selected) or build.shortcuts.get("loads_only") in failed
        if is_in_doubt and not (stops_early and failed):
            raise ShortcutFailed
        if not reported:
            raise BuildBroken(f"{runner} gave no results: {build.first_error()}")
        if selected:
            build.route = "related tests"
        if has_probes:
            build.learned = _files_by_probe(probes)


def _files_by_probe(notes: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for file, probe in map(json.loads, sorted(set(notes.read_bytes().splitlines()))):
        found.setdefault(probe, []).append(file and os.path.relpath(file))
    return found


def _record(build: Build, file: Mapping[str, Any]) -> str:
    path = os.path.relpath(str(file["name"]))
    for test in file["assertionResults"]:
        name = " > ".join([path, *filter(None, test["ancestorTitles"]), test["title"]])
        why = re.split(r"\n\s+at ", "".join(map(str, test.get("failureMessages") or ()))[:2000])[0]
        build.record(name, test["status"], why)
    if file.get("message") and not file["assertionResults"]:
        build.record_unloaded(path, str(file["message"]).replace("● Test suite failed to run", ""))
    return path


DRIVER = NodeDriver
