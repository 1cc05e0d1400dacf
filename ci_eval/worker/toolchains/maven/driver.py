"""Maven, read through Surefire's XML reports; or, where that is known to give the same, javac and JUnit directly."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.trees import remove
from ..external.build import Build, BuildBroken, plain
from ..external.job_paths import for_this_job
from ..external.reports import read_cases
from . import maven_plan
from .direct import Direct, record_test

_PLUGIN = re.compile(r"\[INFO\] --- (?:maven-)?([\w.-]+?)(?:-maven)?(?:-plugin)?:(?:\S*:)?(\S*)")


class MavenDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._command = settings["command"]
        self._direct: Direct | None = None
        # Java does not read TMPDIR.
        options = f"-Djava.io.tmpdir={os.environ['TMPDIR']} -XX:-UsePerfData {os.environ.get('JAVA_TOOL_OPTIONS', '')}"
        os.environ["JAVA_TOOL_OPTIONS"] = options.strip()
        for folder in _report_folders():
            remove(str(folder))

    def kept_folders(self) -> list[str]:
        return []

    def warm_processes(self) -> list[int]:
        return self._direct.pids if self._direct else []

    def test(self, build: Build) -> None:
        if plan := build.shortcuts.get("learned"):
            self._direct = self._direct or Direct(for_this_job(plan))
            self._direct.compile(build)
            if build.shortcuts.get("bodies_only") and self._direct.can_test:
                build.run_build_command(self.warm_processes())
                self._direct.test(build)
                return
        build.run_build_command(self.warm_processes())
        self._run_maven(build)

    def _run_maven(self, build: Build) -> None:
        goals: set[tuple[str, str]] = set()

        def note_goal(line: bytes) -> bool:
            if build.learn and (match := _PLUGIN.match(plain(line.decode(errors="replace")))):
                goals.add((match[1], match[2]))
            return False

        command = [*self._command, *(maven_plan.spy_flags(build.folder) if build.learn else ())]
        status = build.run("tests", command, on_line=note_goal, spare=self.warm_processes())
        if status:  # failing tests alone do not cause this
            raise BuildBroken(f"the tests end early: {build.first_error()}") if _report_folders() else build.unbuilt()
        for case in read_cases(path for folder in _report_folders() for path in folder.glob("TEST-*.xml")):
            record_test(build, *case)
        if build.learn:
            build.learned = maven_plan.read(build.folder, goals)


def _report_folders() -> list[Path]:
    return [
        Path(parent) for parent, _, _ in os.walk(".") if parent.endswith(("/surefire-reports", "/failsafe-reports"))
    ]


DRIVER = MavenDriver
