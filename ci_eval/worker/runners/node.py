"""jest and vitest, started by the project's own command and read through their JSON reports."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .trial import Broken, ShortcutFailed, Trial

_HOOK = Path(__file__).with_name("node_hook.cjs")
_SYNTAX, _DOES_NOT_PARSE = _HOOK.with_name("node_syntax.cjs"), 3


class Runner:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._cache = f"{os.environ['CI_EVAL_SCRATCH']}/transforms"

    def kept_folders(self) -> list[str]:
        return []

    def warm_processes(self) -> list[int]:
        return []

    def test(self, trial: Trial) -> None:
        _check_syntax(trial)
        trial.build()
        selected = trial.shortcuts.get("files", [])
        is_jest = self._settings["runner"] == "jest"
        plan = {
            "runner": self._settings["runner"],
            "folder": trial.folder,
            "extra": self._settings["extra"],
            "files": [os.path.abspath(path) for path in selected],
            "cache": self._cache if is_jest and trial.shortcuts.get("cache") else None,
        }
        Path(trial.folder, "plan").write_text(json.dumps(plan))
        options = f"{os.environ.get('NODE_OPTIONS', '')} --require {json.dumps(str(_HOOK), ensure_ascii=False)}"
        env = {"NODE_OPTIONS": options.strip(), "CI_EVAL_PLAN": f"{trial.folder}/plan"}
        trial.run("tests", self._settings["command"], env=env)
        reported = set()
        for report in sorted(Path(trial.folder).glob("report-*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
                reported |= {_record(trial, file) for file in json.loads(report.read_bytes())["testResults"]}
        if not reported.issuperset(selected):
            raise ShortcutFailed
        if not reported:
            raise Broken(f"{self._settings['runner']} gave no results: {trial.first_error()}")
        if selected:
            trial.route = "related tests"


def _check_syntax(trial: Trial) -> None:
    """The runner would find this too, but only after starting a worker for every test file."""
    for path, intact in trial.originals.items():
        if path.endswith((".ts", ".tsx", ".mts", ".cts")) and shutil.which("node"):
            copy = Path(trial.folder, "intact")
            copy.write_bytes(intact)
            if trial.run("syntax", ["node", str(_SYNTAX), f"./{path}", str(copy)]) == _DOES_NOT_PARSE:
                raise trial.unbuilt()


def _record(trial: Trial, file: Mapping[str, Any]) -> str:
    path = os.path.relpath(str(file["name"]))
    for test in file["assertionResults"]:
        name = " > ".join([path, *filter(None, test["ancestorTitles"]), test["title"]])
        why = re.split(r"\n\s+at ", "".join(map(str, test.get("failureMessages") or ()))[:2000])[0]
        trial.record(name, test["status"], why)
    if file.get("message") and not file["assertionResults"]:
        trial.record(path, "failed", str(file["message"]).replace("● Test suite failed to run", ""))
    return path
