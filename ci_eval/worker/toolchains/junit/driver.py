"""The user's own command, read through the JUnit XML that it writes."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.trees import remove
from ..external.build import Build, BuildBroken
from ..external.reports import read_cases


class JUnitDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._command, self._pattern = settings["command"], settings["reports"]

    def kept_folders(self) -> list[str]:
        return []

    def warm_processes(self) -> list[int]:
        return []

    def test(self, build: Build) -> None:
        build.run_build_command()
        for stale in self._reports():
            remove(str(stale))
        build.run("tests", self._command)
        if not (reports := self._reports()):
            raise BuildBroken(f"no report matches `{self._pattern}`: {build.first_error()}")
        for class_name, name, outcome, why in read_cases(reports):
            build.record(f"{class_name}#{name}" if class_name else name, outcome, why)

    def _reports(self) -> list[Path]:
        return [path for path in map(Path, glob.glob(self._pattern, recursive=True)) if path.is_file()]


DRIVER = JUnitDriver
