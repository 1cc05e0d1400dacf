"""Repeats what Maven did, without Maven: one file through a javac that stays warm, and the tests in a new JVM."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..external.build import Build, ShortcutFailed
from ..external.warm_process import WarmProcess
from .maven_plan import tool

_SOURCES = Path(__file__).with_name("java")
_QUICK_START = ("-XX:TieredStopAtLevel=1", "-Xshare:auto")
_TEST_NAME = re.compile(r"([^(\[{\s]*)(?:\(.*?\)|\{.*?\})?((?:\[\d+\])*)")


def record_test(build: Build, class_name: str, name: str, outcome: str, why: str) -> None:
    """Surefire's versions and JUnit spell nested classes and parameters differently, so those are left out."""
    match = _TEST_NAME.match(name)
    assert match  # every part is optional
    build.record(f"{class_name.partition('$')[0]}#{match[1]}{match[2]}", outcome, why)


class Direct:
    def __init__(self, plan: Mapping[str, Any]) -> None:
        self._plan = plan
        self._classes = f"{os.environ['CI_EVAL_SCRATCH']}/drivers"
        options = [*_QUICK_START, "-XX:+UseSerialGC", "-Xmx512m", "-Xss16m"]
        self._compiler = WarmProcess([tool("java"), *options, "-cp", self._classes, "Compiler"])
        self._outputs: dict[str, str] = {}  # from where a build's classes were put, to where they belong
        os.makedirs(self._classes, exist_ok=True)

    @property
    def pids(self) -> list[int]:
        return self._compiler.pids

    @property
    def can_test(self) -> bool:
        return bool(self._plan["forks"])

    def compile(self, build: Build) -> None:
        """Compile the changed files against the intact classes, into the build's folder."""
        self._outputs = {}
        for index, path in enumerate(map(os.path.abspath, build.changed)):
            calls = [call for call in self._plan["compilations"] if path in call["sources"]]
            # An annotation processor may make other files from this one's declarations.
            if len(calls) != 1 or (calls[0]["has_processors"] and not build.shortcuts.get("bodies_only")):
                raise ShortcutFailed
            options, output = list(calls[0]["options"]), f"{build.folder}/classes-{index}"
            os.mkdir(output)
            place = options.index("-d") + 1
            self._outputs[output], options[place] = options[place], output
            if "-s" in options:  # the folder of generated sources
                options[options.index("-s") + 1] = output
            is_built = self._javac(build, [*options, "-implicit:none", path])
            # What it generates, or rejects, may depend on the files that it was not given.
            generates = any(not name.endswith(".class") for _, _, names in os.walk(output) for name in names)
            if calls[0]["has_processors"] and (generates or not is_built):
                raise ShortcutFailed
            if not is_built:
                raise build.unbuilt()

    def test(self, build: Build) -> None:
        for output, classes in self._outputs.items():
            shutil.copytree(output, classes, dirs_exist_ok=True)
        stops_early = bool(build.shortcuts.get("stop_early"))
        for index, fork in enumerate(self._plan["forks"]):
            if stops_early and build.failed:
                break
            classpath = ":".join(fork["classpath"])
            driver = ["-proc:none", "-d", self._classes, "-cp", f"{self._classes}:{classpath}"]
            sources = [str(_SOURCES / f"{name}.java") for name in (fork["driver"], "Results")]
            if not Path(self._classes, f"{fork['driver']}.class").exists() and not self._javac(build, driver + sources):
                raise ShortcutFailed
            results = Path(build.folder, f"results-{index}")
            command = [tool("java"), *_QUICK_START, *fork["options"], "-cp", f"{classpath}:{self._classes}"]
            command += [f"-Dcieval.results={results}", f"-Dcieval.stopEarly={stops_early}"]
            command += [fork["driver"], *fork["classes"]]
            build.run("direct tests", command, env=fork["env"], cwd=fork["cwd"], spare=self.pids)
            rows = [line.split("\t") for line in _read(results).split("\n")]
            # What a crash does to the other tests depends on Surefire's version.
            if rows.pop() != ["done"] or any(len(row) != 4 for row in rows):
                raise ShortcutFailed
            for row in rows:
                record_test(build, *row)
        build.route = "javac and JUnit"

    def _javac(self, build: Build, arguments: list[str]) -> bool:
        log = Path(build.folder, "javac.log")
        if not Path(self._classes, "Compiler.class").exists():
            command = [tool("javac"), "-J-XX:TieredStopAtLevel=1", "-d", self._classes, str(_SOURCES / "Compiler.java")]
            build.run("compiler build", command)
        status = self._compiler.ask("\0".join([str(log), *arguments]))
        if status not in (0, 1):  # javac's for success, and for errors in the source
            self._compiler.stop()
            raise ShortcutFailed
        build.log = _read(log)
        return not status


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
