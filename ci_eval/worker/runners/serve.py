"""The worker: takes the settings, and then answers one trial at a time, each from the intact files."""

from __future__ import annotations

import base64
import json
import os
import time
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ..channel import connect
from ..processes import allow_inspection
from ..restore import Snapshot
from ..trees import remove
from .recovery import note_or_recover
from .trial import Broken, Runner, ShortcutFailed, Trial

_LOG_CHARACTERS = 8000


class Bench:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings["env"].items():
            os.environ.setdefault(name, value)  # the user's `env` comes first
        self._build = settings["build"]
        self._folder = f"{os.environ['CI_EVAL_SCRATCH']}/trial"
        self._runner: Runner = import_module(f".{settings['module']}", __package__).Runner(settings)
        self._kept = self._runner.kept_folders()
        note_or_recover(settings["intact"], self._kept)
        # The files that any worker of this job has ever replaced.
        self._history = Path(os.environ["CI_EVAL_SCRATCH"], "replaced.json")
        replaced = json.loads(self._history.read_text()) if self._history.exists() else []
        self._undone_at = dict.fromkeys(replaced, time.time_ns())
        self._snapshot = Snapshot(skip=self._kept)

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._try(request, request["shortcuts"])
        except ShortcutFailed:
            return self._try(request, {})

    def _try(self, request: Mapping[str, Any], shortcuts: Mapping[str, Any]) -> dict[str, Any]:
        trial = Trial(self._folder, self._build, request["limits"], list(request["files"]), shortcuts, request["learn"])
        remove(self._folder)
        os.mkdir(self._folder)
        # Kept output may come from an earlier answer, and a build tool notices that only by the file's time.
        for path, moment in self._undone_at.items() if self._kept else ():
            os.utime(path, ns=(moment, moment))
        self._history.write_text(json.dumps(sorted({*self._undone_at, *trial.changed})))
        trial.originals = {path: Path(path).read_bytes() for path in trial.changed if request["is_answer"]}
        for path, contents in request["files"].items():
            Path(path).write_bytes(base64.b64decode(contents))
        broken = ""
        try:
            self._runner.test(trial)
        except Broken as error:
            broken = str(error)
            trial.forget()
        finally:
            self._snapshot.restore(self._runner.warm_processes())
            self._undone_at |= dict.fromkeys(trial.changed, time.time_ns())
        return {
            "broken": broken,
            "passed": sorted(trial.passed),
            "failed": trial.failed,
            "costs": trial.costs,
            "route": trial.route,
            "notes": trial.notes,
            "learned": trial.learned,
            "log": trial.log[-_LOG_CHARACTERS:] if broken or trial.failed or not trial.passed else "",
        }


def main() -> None:
    channel = connect()
    allow_inspection(False)
    bench = None
    for message in channel:
        try:
            bench = bench or Bench(message["settings"])
            channel.send(bench.answer(message))
        except OSError as error:
            channel.send({"fault": str(error)})
