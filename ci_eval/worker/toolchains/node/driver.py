"""The runners of Node.js, started by the project's own command and read through reports in jest's format."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..external.build import Build, BuildBroken, ShortcutFailed, plain
from .typescript_parser import TypeScriptParser

_HOOK = Path(__file__).with_name("node_hook.cjs")
_NODE_TEST_REPORTER = _HOOK.with_name("node_test_reporter.cjs")
_TYPE_ERROR = re.compile(r"error TS(\d+)")
# That something is declared and never used is a matter of style.
_UNUSED = frozenset(("6133", "6138", "6192", "6196", "6198", "6199", "6205", "7028"))


class NodeDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._cache = f"{os.environ['CI_EVAL_SCRATCH']}/transforms"
        self._parser = TypeScriptParser()

    def kept_folders(self) -> list[str]:
        return []

    def warm_processes(self) -> list[int]:
        return self._parser.pids

    def test(self, build: Build) -> None:
        self._check_syntax(build)
        spare = self.warm_processes()
        for step in _reached(self._settings["builds"], build):
            status = build.run("workspace build", ["sh", "-c", step["script"]], spare=spare)
            build.record_check(step["name"], not status)
        build.run_build_command(spare)
        selected = build.shortcuts.get("files", [])
        is_jest = self._settings["runner"] == "jest"
        plan = {
            "runner": self._settings["runner"],
            "folder": build.folder,
            "extra": self._settings["extra"],
            "files": [os.path.abspath(path) for path in selected],
            "stopEarly": bool(build.shortcuts.get("stop_early")),
            "cache": self._cache if is_jest and build.shortcuts.get("cache") else None,
        }
        Path(build.folder, "plan").write_text(json.dumps(plan))
        options = f"{os.environ.get('NODE_OPTIONS', '')} --require {json.dumps(str(_HOOK), ensure_ascii=False)}"
        if self._settings["runner"] == "node:test":
            options += f" --test-reporter={json.dumps(str(_NODE_TEST_REPORTER), ensure_ascii=False)}"
        env = {"NODE_OPTIONS": options.strip(), "CI_EVAL_PLAN": f"{build.folder}/plan"}
        build.run("tests", self._settings["command"], env=env, spare=spare)
        reported = set()
        for report in sorted(Path(build.folder).glob("report-*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
                reported |= {_record(build, file) for file in json.loads(report.read_bytes())["testResults"]}
        if not reported.issuperset(selected) and not (plan["stopEarly"] and build.failed):
            raise ShortcutFailed
        if not reported:
            raise BuildBroken(f"{self._settings['runner']} gave no results: {build.first_error()}")
        if selected:
            build.route = "related tests"
        if build.shortcuts.get("skip_checks"):
            return
        # These come last, as the tests may generate what they need, and must not find what they write.
        log = build.log
        for step in _reached(self._settings["checks"], build):
            if build.wants(step["name"]) and build.failed.keys().isdisjoint(build.decisive):
                build.record_check(step["name"], _passes_check(build, step["script"], spare))
        build.log = log

    def _check_syntax(self, build: Build) -> None:
        """The runner would find this too, but only after starting a worker for every test file."""
        for path, intact in build.originals.items():
            if path.endswith((".ts", ".tsx", ".mts", ".cts")) and (error := self._parser.first_error(path, intact)):
                build.log = error
                raise build.unbuilt()


def _reached(steps: list[dict[str, Any]], build: Build) -> Iterator[dict[str, Any]]:
    for step in steps:
        unrelated = tuple(f"{folder}/" for folder in step["unrelated"])
        if build.checks is None or not all(path.startswith(unrelated) for path in build.changed):
            yield step


def _passes_check(build: Build, script: str, spare: list[int]) -> bool:
    errors: set[str] = set()

    def is_of_style(line: bytes) -> bool:
        found = _TYPE_ERROR.findall(plain(line.decode(errors="replace")))
        errors.update(found)
        return bool(found) and _UNUSED.issuperset(found)

    status = build.run("checked build", ["sh", "-c", script], on_line=is_of_style, spare=spare)
    return not status or (bool(errors) and errors <= _UNUSED)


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
