"""Gradle, read through its JUnit XML. As a shortcut its daemon stays warm; the tests always get a new JVM."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.processes import descendants, kill_descendants, read_kernel_file
from ...core.trees import remove
from ..external.build import DEFAULT_LIMIT, Build, BuildBroken
from ..external.reports import read_cases

# The default text of an object, as in the name of a test with parameters, differs in each JVM.
_ADDRESS = re.compile(r"(\$\$Lambda[\w$/]*)?@[0-9a-f]{4,8}\b")


class GradleDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._command, self._tasks = settings["command"], settings["tasks"]
        self._daemons: list[int] = []
        # Java reads neither TMPDIR nor HOME.
        options = f"-Djava.io.tmpdir={os.environ['TMPDIR']} -Duser.home={os.environ['HOME']} -XX:-UsePerfData"
        os.environ["JAVA_TOOL_OPTIONS"] = f"{options} {os.environ.get('JAVA_TOOL_OPTIONS', '')}".strip()
        for report in _reports():
            remove(str(report))

    def kept_folders(self) -> list[str]:
        return [os.environ["GRADLE_USER_HOME"], *(str(each) for each in Path().rglob(".gradle") if each.is_dir())]

    def warm_processes(self) -> list[int]:
        return self._daemons

    def test(self, build: Build) -> None:
        is_warm = bool(build.shortcuts.get("daemon"))
        if not is_warm:
            self._daemons = []
            kill_descendants()  # two of them may not fit in the job's memory
        build.run_build_command(self._daemons)
        if is_warm:
            self._start_daemon()
        command = [*self._command, "--daemon" if is_warm else "--no-daemon", "--continue", *self._tasks]
        command += ["-PciEvalStopEarly"] if build.shortcuts.get("stop_early") else []
        daemons, self._daemons = self._daemons, []  # one that a test has hung or ended is not used again
        if build.run("warm tests" if daemons else "tests", command, spare=daemons):
            self._daemons = daemons
            has_begun = _reports() or b"Test Executor" in build.log.encode()
            raise BuildBroken(f"the tests end early: {build.first_error()}") if has_begun else build.unbuilt()
        self._daemons = daemons
        build.route = "warm daemon" if daemons else build.route
        for class_name, name, outcome, why in read_cases(_reports()):
            build.record(f"{class_name}#{_ADDRESS.sub('', name)}", outcome, why)

    def _start_daemon(self) -> None:
        if not any(map(_is_daemon, self._daemons)):
            with suppress(subprocess.TimeoutExpired):
                start = [*self._command, "--daemon", "help"]
                quiet = subprocess.DEVNULL
                subprocess.run(start, stdin=quiet, stdout=quiet, stderr=quiet, timeout=DEFAULT_LIMIT)
            self._daemons = list(filter(_is_daemon, descendants()))


def _is_daemon(pid: int) -> bool:
    return b"GradleDaemon" in read_kernel_file(f"/proc/{pid}/cmdline")


def _reports() -> list[Path]:
    return list(Path().glob("**/test-results/**/TEST-*.xml"))


DRIVER = GradleDriver
