"""The worker: takes the settings, and then answers one build at a time, each from the intact files."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ...core.changes import EncodedChanges, apply_changes, decode_changes
from ...core.processes import allow_inspection
from ...core.restore import RestorePoint
from ...core.rpc import serve
from ...core.trees import remove
from ...services.running import Services
from .build import Build, BuildBroken, Driver, ShortcutFailed

_LOG_CHARACTERS = 8000


class BuildServer:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        allow_inspection(False)
        for name, value in settings["env"].items():
            os.environ.setdefault(name, value)  # the user's `env` comes first
        self._build_command = settings["build"]
        self._folder = f"{os.environ['CI_EVAL_SCRATCH']}/build"
        self._driver: Driver = import_module(f"..{settings['module']}.driver", __package__).DRIVER(settings)
        self._kept = self._driver.kept_folders()
        self._undone_at: dict[str, int] = {}
        self._services = Services()
        self._restore_point = RestorePoint(skip=self._kept)

    def test(self, shortcuts: Mapping[str, Any], **request: Any) -> dict[str, Any]:
        try:
            return self._try(shortcuts, **request)
        except ShortcutFailed:
            return self._try({}, **request)

    def _try(
        self,
        shortcuts: Mapping[str, Any],
        changes: EncodedChanges,
        limits: dict[str, float],
        learn: bool,
        is_edit: bool,
        checks: list[str] | None,
        decisive: list[str],
    ) -> dict[str, Any]:
        build = Build(
            self._folder, self._build_command, limits, list(changes), shortcuts, learn, checks, decisive, self._services
        )
        remove(self._folder)
        os.mkdir(self._folder)
        # Kept output may come from an earlier answer, and a build tool notices that only by the file's time.
        for path, moment in self._undone_at.items() if self._kept else ():
            if os.path.isfile(path):
                os.utime(path, ns=(moment, moment))
        build.originals = {path: Path(path).read_bytes() for path in changes if is_edit}
        apply_changes(decode_changes(changes))
        broken = ""
        try:
            self._driver.test(build)
        except BuildBroken as error:
            broken = str(error)
            build.forget()
        finally:
            self._restore_point.restore(self._driver.warm_processes())
            self._services.release()
            self._undone_at |= dict.fromkeys(build.changed, time.time_ns())
        return {
            "broken": broken,
            "stalled": build.stalled,
            "passed": sorted(build.passed),
            "failed": build.failed,
            "unloaded": build.unloaded,
            "costs": build.costs,
            "route": build.route,
            "notes": build.notes,
            "learned": build.learned,
            "checks": build.passed_checks,
            "log": build.log[-_LOG_CHARACTERS:] if broken or build.failed or not build.passed else "",
        }


def main() -> None:
    serve(BuildServer)
