"""`go test`, read through its JSON events."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..external.build import Build, BuildBroken

# Before Go 1.24 this is the only word of a package that does not build.
_UNBUILT = re.compile(r"FAIL\t(\S+) \[(build|setup) failed\]")
_FRAMING = re.compile(r"\s*(=== |--- |(FAIL|PASS|ok)\b)")
_COMPLAINT = re.compile(r"\s+\S+\.go:\d+:|panic: ")
_ADDRESS = re.compile(r"0x[0-9a-f]{8,}")
_BLOCK = re.compile(r"(?m)^(.+):(\d+)\.\d+,(\d+)\.\d+ \d+ (\d+)$")  # of a coverage profile
_OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_OUTPUT_CHARACTERS = 2000
_VET = "`go vet`"  # the part of it that `go test` runs


class GoDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings

    def kept_folders(self) -> list[str]:
        return [os.environ["GOCACHE"]]

    def warm_processes(self) -> list[int]:
        return []

    def test(self, build: Build) -> None:
        build.run_build_command()
        if build.shortcuts.get("coverage"):
            build.learned = self._unreached(build)
            return
        if build.checks is None:
            unbuilt = self._run(build, "-exec=true", "-vet=off").unbuilt
            vetted = self._run(build, "-exec=true")
            build.log = vetted.log
            build.record_check(_VET, vetted.unbuilt == unbuilt)
            build.forget()
        vets = _VET in (build.passed_checks if build.checks is None else build.checks)
        events = self._run(build) if vets else self._run(build, "-vet=off")
        build.log = events.log
        if events.unbuilt & set(map(self._package_of, build.originals)) or (events.unbuilt and not build.passed):
            raise build.unbuilt()
        if not build.passed and not build.failed:
            raise BuildBroken(f"no test ran: {build.first_error()}")
        build.route = "changed packages" if build.shortcuts.get("cached") else build.route

    def _unreached(self, build: Build) -> dict[str, list[int]] | None:
        """None if a package's tests ended before they wrote what they had run, as at a panic."""
        if len(modules := self._settings["modules"]) != 1:  # each would overwrite the last one's profile
            return None
        [(folder, module)] = modules.items()
        profile = Path(build.folder, "coverage")
        skip = [f"-skip=^({'|'.join(names)})$"] if (names := build.shortcuts["skipped"]) else []
        events = self._run(build, "-vet=off", "-coverpkg=./...", f"-coverprofile={profile}", *skip)
        if not profile.exists() or events.tested - events.covered:
            return None
        reached, unreached = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
        for name, first, last, count in _BLOCK.findall(profile.read_text()):
            path = posixpath.join(folder, name.removeprefix(f"{module}/"))
            (reached if int(count) else unreached)[path].update(range(int(first), int(last) + 1))
        return {path: sorted(lines - reached[path]) for path, lines in unreached.items()}

    def _run(self, build: Build, *given: str) -> _Events:
        # Go's own cache of results knows each test program, and the files and variables that it read.
        flags = [] if build.shortcuts.get("cached") else ["-count=1"]
        flags += ["-failfast"] if build.shortcuts.get("stop_early") else []
        flags += ["-p=1"] if build.services else []  # packages that share a database would fail one another by chance
        command = [self._settings["program"], "test", "-json", *given, *flags, *self._settings["extra"], "./..."]
        events = _Events(build)
        for folder in self._settings["modules"]:
            build.run("tests", command, cwd=folder, on_line=events.read)
            events.log += build.log
        return events

    def _package_of(self, path: str) -> str:
        modules = self._settings["modules"]
        folder = max((each for each in modules if not each or path.startswith(f"{each}/")), key=len, default=None)
        if folder is None:
            return ""
        return posixpath.normpath(f"{modules[folder]}/{posixpath.dirname(path).removeprefix(folder)}")


class _Events:
    def __init__(self, build: Build) -> None:
        self.unbuilt: set[str] = set()
        self.tested: set[str] = set()
        self.covered: set[str] = set()  # the packages that have reported their coverage
        self.log = ""
        self._build = build
        self._output: defaultdict[str, str] = defaultdict(str)

    def read(self, line: bytes) -> bool:
        try:
            event = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            self._note_unbuilt(line.decode(errors="replace"))
            return False
        action, output = event.get("Action"), str(event.get("Output", ""))
        name = f"{event.get('Package')} > {_ADDRESS.sub('0x', str(event.get('Test')))}"
        if "Test" not in event:
            self._note_unbuilt(output)
            self.log = (self.log + output)[-4 * _OUTPUT_CHARACTERS :]
            package = str(event.get("Package") or event.get("ImportPath")).partition(" ")[0]
            if output.startswith("coverage: "):
                self.covered.add(package)
            if action == "fail" and package not in self.tested:  # it ended while starting, as in `TestMain`
                self._build.record_unloaded(package, self._output[package])
            elif not _FRAMING.match(output):
                self._output[package] = (self._output[package] + output)[:_OUTPUT_CHARACTERS]
        elif action in _OUTCOMES:
            self.tested.add(str(event.get("Package")))
            self._build.record(name, _OUTCOMES[action], self._output.pop(name, ""))
        elif not _FRAMING.match(output):
            # What the code has logged before says less than the test's first complaint.
            before = "" if _COMPLAINT.match(output) and not _COMPLAINT.match(self._output[name]) else self._output[name]
            self._output[name] = (before + output)[:_OUTPUT_CHARACTERS]
        return True

    def _note_unbuilt(self, text: str) -> None:
        if match := _UNBUILT.match(text):
            self.unbuilt.add(match[1])
            self._build.record_unloaded(match[1], f"it does not build {self._output[match[1]]}")


DRIVER = GoDriver
