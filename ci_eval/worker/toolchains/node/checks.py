"""The project's own checks of an answer. One that only calls tsc is repeated in a TypeScript that stays running."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..external.build import Build, plain
from ..external.job_paths import for_any_job, for_this_job
from .hooks import node_options
from .warm_typescript import Diagnostic, WarmTypeScript

Step = Mapping[str, Any]

_TYPE_ERROR = re.compile(r"error TS(\d+)")
# That something is declared and never used is a matter of style.
_UNUSED = frozenset(("6133", "6138", "6192", "6196", "6198", "6199", "6205", "7028"))
_TSC = "/typescript/bin/tsc"
_VITEST = "/vitest/vitest.mjs"


def reached(steps: Sequence[Step], build: Build) -> Iterator[Step]:
    """With no change, it is the intact code that is in question, and so every step is."""
    for step in steps:
        unrelated = tuple(f"{folder}/" for folder in step["unrelated"])
        if build.checks is None or not build.changed or not all(path.startswith(unrelated) for path in build.changed):
            yield step


class Checks:
    def __init__(self, steps: Sequence[Step], typescript: WarmTypeScript) -> None:
        self._steps, self._typescript = steps, typescript

    def reject_early(self, build: Build) -> None:
        """Before the tests. Only for an error in the changed file, as the tests may generate what other files need."""
        changed = {str(Path(path).resolve()) for path in build.changed}
        for step in (each for each in self._wanted(build) if each["kind"] == "tsc"):
            for error in self._type_errors(step, build) or ():
                if error.file in changed and error.code not in _UNUSED:
                    build.log = error.text
                    build.record_check(step["name"], passed=False)

    def run(self, build: Build) -> None:
        """After the tests, which may generate what the checks need, and must not find what they write."""
        log = build.log
        for step in self._wanted(build) if build.failed.keys().isdisjoint(build.decisive) else ():
            build.record_check(step["name"], self._type_errors(step, build) == [] or self._passes(step, build))
        build.log = log

    def _wanted(self, build: Build) -> list[Step]:
        is_skipped = build.shortcuts.get("skip_checks")
        return [] if is_skipped else [step for step in reached(self._steps, build) if build.wants(step["name"])]

    def _type_errors(self, step: Step, build: Build) -> list[Diagnostic] | None:
        calls = (build.shortcuts.get("learned") or {}).get(step["name"])
        if not calls or build.originals.keys() != set(build.changed):
            return None
        return self._typescript.type_errors(for_this_job(calls), build.originals)

    def _passes(self, step: Step, build: Build) -> bool:
        errors: set[str] = set()

        def is_of_style(line: bytes) -> bool:
            found = _TYPE_ERROR.findall(plain(line.decode(errors="replace")))
            errors.update(found)
            return bool(found) and _UNUSED.issuperset(found)

        notes = Path(build.folder, "calls")
        notes.write_text("")
        learns = build.learn and step["kind"]
        env = {"NODE_OPTIONS": node_options("node_calls.cjs"), "CI_EVAL_CALLS": str(notes)} if learns else {}
        command = ["sh", "-c", step["script"]]
        status = build.run("checked build", command, env=env, on_line=is_of_style, spare=self._typescript.pids)
        if learns and not status:
            calls = [call for call in map(json.loads, notes.read_text().splitlines()) if _is_checker(call)]
            if all(call["script"].endswith(_TSC) for call in calls):
                build.learned = (build.learned or {}) | {step["name"]: for_any_job(calls)}
        return not status or (bool(errors) and errors <= _UNUSED)


def _is_checker(call: Mapping[str, Any]) -> bool:
    """Vitest's test of types runs no code: it starts a checker and reads the errors."""
    return not call["script"].endswith(_VITEST)
