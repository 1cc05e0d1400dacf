"""The worker: takes the settings, and then answers one build at a time, each from the intact files."""

from __future__ import annotations

import base64
import json
import os
import time
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ...core.channel import connect
from ...core.processes import allow_inspection
from ...core.restore import RestorePoint
from ...core.trees import remove
from .build import Build, BuildBroken, Driver, ShortcutFailed
from .recovery import note_or_recover

_LOG_CHARACTERS = 8000


class BuildServer:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings["env"].items():
            os.environ.setdefault(name, value)  # the user's `env` comes first
        self._build = settings["build"]
        self._folder = f"{os.environ['CI_EVAL_SCRATCH']}/build"
        self._runner: Driver = import_module(f"..{settings['module']}.driver", __package__).DRIVER(settings)
        self._kept = self._runner.kept_folders()
        note_or_recover(settings["intact"], self._kept)
        # The files that any worker of this job has ever replaced.
        self._history = Path(os.environ["CI_EVAL_SCRATCH"], "replaced.json")
        replaced = json.loads(self._history.read_text()) if self._history.exists() else []
        self._undone_at = dict.fromkeys(replaced, time.time_ns())
        self._snapshot = RestorePoint(skip=self._kept)

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._try(request, request["shortcuts"])
        except ShortcutFailed:
            return self._try(request, {})

    def _try(self, request: Mapping[str, Any], shortcuts: Mapping[str, Any]) -> dict[str, Any]:
        build = Build(self._folder, self._build, request["limits"], list(request["files"]), shortcuts, request["learn"])
        remove(self._folder)
        os.mkdir(self._folder)
        # Kept output may come from an earlier answer, and a build tool notices that only by the file's time.
        for path, moment in self._undone_at.items() if self._kept else ():
            os.utime(path, ns=(moment, moment))
        self._history.write_text(json.dumps(sorted({*self._undone_at, *build.changed})))
        build.originals = {path: Path(path).read_bytes() for path in build.changed if request["is_answer"]}
        for path, contents in request["files"].items():
            Path(path).write_bytes(base64.b64decode(contents))
        broken = ""
        try:
            self._runner.test(build)
        except BuildBroken as error:
            broken = str(error)
            build.forget()
        finally:
            self._snapshot.restore(self._runner.warm_processes())
            self._undone_at |= dict.fromkeys(build.changed, time.time_ns())
        return {
            "broken": broken,
            "passed": sorted(build.passed),
            "failed": build.failed,
            "costs": build.costs,
            "route": build.route,
            "notes": build.notes,
            "learned": build.learned,
            "log": build.log[-_LOG_CHARACTERS:] if broken or build.failed or not build.passed else "",
        }


def main() -> None:
    channel = connect()
    allow_inspection(False)
    bench = None
    for message in channel:
        try:
            bench = bench or BuildServer(message["settings"])
            channel.send(bench.answer(message))
        except OSError as error:
            channel.send({"fault": str(error)})
