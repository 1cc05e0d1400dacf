"""cargo on stable Rust, read through libtest's JSON events.

Those events are unstable, so only the test programs and rustdoc get RUSTC_BOOTSTRAP: cargo and rustc stay stable.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.trees import remove
from ..external.build import Build, BuildBroken, write_script

# Each announces what it runs, since the events do not say which program they come from.
# One with a harness of its own knows none of libtest's arguments, and is one test that its exit status decides.
_SHIM = """[ -n "$CI_EVAL_IN_RUSTDOC" ] && exec "$@"
printf '\\n{ "type": "program", "path": "%s" }\\n' "$1"
grep -qxF "$1" "$0.own" || RUSTC_BOOTSTRAP=1 exec "$@"
"$1" && event=ok || event=failed
printf '\\n{ "type": "test", "name": "main", "event": "%s" }\\n' "$event\""""
_RUSTDOC = """case " $* " in *" --test "*) printf '\\n{ "type": "program", "path": "" }\\n';; esac
CI_EVAL_IN_RUSTDOC=1 RUSTC_BOOTSTRAP=1 exec """
_EVENT_START = b'{ "type": "'
_DOC_LINE = re.compile(r" ?\(line (\d+)\)")


@dataclass
class _Program:
    name: str
    events: list[dict[str, Any]] = field(default_factory=list)
    open_suites: int = 0
    has_events: bool = False


class CargoDriver:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._program = settings["program"]
        extra = [*settings["extra"], "--"]
        self._cargo_args, self._test_args = extra[: extra.index("--")], extra[extra.index("--") + 1 : -1]
        self._cargo_args += ["--workspace"] if Path.home().joinpath(".cargo-workspace").exists() else []
        self._own_harnesses = {(manifest, name) for manifest, name in settings["own_harnesses"]}
        # cargo builds every dependency again if its source has moved, as it has in a job of the `process` sandbox.
        with suppress(OSError, ValueError):
            if os.path.isdir(home := bytes.fromhex(Path.home().joinpath(".cargo-home").read_text())):
                os.environb[b"CARGO_HOME"] = home
        self._targets = list(_target_folders(os.getcwd()))

    def kept_folders(self) -> list[str]:
        return self._targets

    def warm_processes(self) -> list[int]:
        return []

    def test(self, build: Build) -> None:
        build.run_build_command()
        events = _Events(self._own_harnesses)
        shim = write_script(f"{build.folder}/shim", _SHIM)
        rustdoc = write_script(f"{build.folder}/rustdoc", f'{_RUSTDOC}{shlex.quote(_rustdoc())} "$@"')
        command = [self._program, "test", *(each for each in self._cargo_args if each != "--no-fail-fast")]
        # cargo cannot build doctests ahead, and refuses to be asked.
        if "--doc" not in command and build.run(
            "test build", [*command, "--no-run", "--message-format=json-render-diagnostics"], on_line=events.read_build
        ):
            raise build.unbuilt()
        Path(f"{shim}.own").write_text("".join(f"{path}\n" for path in events.with_own_harness))
        if not build.shortcuts.get("stop_early"):
            command.append("--no-fail-fast")
        command += ["--config", f"target.'cfg(all())'.runner=[{json.dumps(shim)}]", "--"]
        command += [*self._test_args, "-Z", "unstable-options", "--format", "json"]
        built = self._list_output()
        try:
            build.run("tests", command, env={"RUSTDOC": rustdoc}, on_line=events.read_tests, streams=True)
        finally:
            if "--doc" not in command:
                for path, _ in self._list_output() - built:  # what the tests left among the build's output
                    remove(path)
        events.record(build)

    def _list_output(self) -> set[tuple[str, int]]:
        found = set()
        for target in self._targets:
            for parent, folders, files in os.walk(target):
                folders[:] = [name for name in folders if name not in ("incremental", ".fingerprint", "deps")]
                found |= {(f"{parent}/{name}", 0) for name in folders}
                found |= {(f"{parent}/{name}", os.lstat(f"{parent}/{name}").st_size) for name in files}
        return found


class _Events:
    def __init__(self, own_harnesses: Collection[tuple[str, str]]) -> None:
        self.with_own_harness: list[str] = []
        self._own_harnesses = own_harnesses
        self._names = {"": "doc"}
        self._programs: list[_Program] = []

    def read_build(self, line: bytes) -> bool:
        if not line.startswith(b'{"reason"'):
            return False
        with suppress(ValueError, KeyError):
            if (message := json.loads(line))["executable"]:
                self._names[message["executable"]] = os.path.relpath(message["target"]["src_path"])
                if (os.path.relpath(message["manifest_path"]), message["target"]["name"]) in self._own_harnesses:
                    self.with_own_harness.append(message["executable"])
        return True

    def read_tests(self, line: bytes) -> bool:
        try:
            event = json.loads(line[line.index(_EVENT_START) :].decode(errors="replace"))
        except (ValueError, RecursionError):
            return False
        if event["type"] == "program":
            self._programs.append(_Program(self._names.get(str(event.get("path")), "?")))
        elif self._programs:
            program = self._programs[-1]
            program.has_events = True
            if event["type"] == "suite":
                program.open_suites += 1 if event.get("event") == "started" else -1
            elif event.get("event") in ("ok", "failed"):
                program.events.append(event)
        return True

    def record(self, build: Build) -> None:
        for program in self._programs:
            if not program.has_events and program.name != "doc":
                build.notes.append(f"{program.name} reports no tests, and is left out.")
            # In line order, so that a doctest keeps its name when an answer moves it.
            for event in sorted(program.events, key=lambda each: _doc_line(str(each.get("name")))):
                name = f"{program.name}::{_DOC_LINE.sub('', str(event.get('name')))}"
                # Which tests end before a crash depends on the threads' timing, so none of that program's count.
                if program.open_suites:
                    build.record(name, "failed", "its test program ended early")
                else:
                    why = str(event.get("stdout") or event.get("message") or "").partition("note: run with")[0]
                    why = re.sub(r"thread '.*?' (\(\d+\) )?", "", why[-2000:])
                    build.record(name, "passed" if event["event"] == "ok" else "failed", why)
        if not self._programs:
            raise BuildBroken(f"no test ran: {build.first_error()}")


def _doc_line(name: str) -> int:
    return int(match[1][:9]) if (match := _DOC_LINE.search(name)) else 0


def _rustdoc() -> str:
    return os.environ.get("RUSTDOC", "rustdoc")


def _target_folders(root: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        if ".rustc_info.json" in files:
            folders.clear()
            yield parent


DRIVER = CargoDriver
