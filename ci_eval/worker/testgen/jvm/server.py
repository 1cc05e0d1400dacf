"""Passes requests to the Java server, and starts another when a test ends it."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.channel import MAX_MESSAGE_BYTES
from ...core.processes import kill_descendants
from ...core.restore import RestorePoint
from ...core.rpc import serve
from ...services.running import Services
from .layout import CLASSPATH_FILE, TOOLS

_JAVA = (
    "java",
    # Classes are loaded anew for each test and mutant, so the optimising compiler would never be repaid.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:-OmitStackTraceInFastThrow",
    "-Xlog:disable",
    "-XX:+DisplayVMOutputToStderr",
    "-Xmx512m",
    "-Xmn96m",
    "-XX:MetaspaceSize=128m",
    "-Djava.awt.headless=true",
)


class _Server:
    def __init__(self, module: str) -> None:
        self.module = module
        self.cpu = 0.0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        tools, folder = Path(TOOLS).resolve(), Path(module).resolve()
        self._process = subprocess.Popen(
            [*_JAVA, "-cp", f"{tools}/classes{os.pathsep}{tools}/lib/*", "cieval.Server"],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self.pid = self._process.pid
        listed = folder / CLASSPATH_FILE
        libraries = listed.read_text().strip().split(os.pathsep) if listed.exists() else []
        classpath = [f"{folder}/target/classes", f"{folder}/target/test-classes", *filter(None, libraries)]
        compiled = f"{os.environ['CI_EVAL_SCRATCH']}/compiled"
        reply = self.ask({"op": "project", "classpath": classpath, "folder": compiled})
        if "value" not in reply:
            raise RuntimeError(f"the JVM did not start: {reply['died']}")

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError, KeyError, TypeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            reply: dict[str, Any] = json.loads(self._process.stdout.readline(MAX_MESSAGE_BYTES))
            self.cpu = reply["cpu"]
            if "fault" in reply:
                raise RuntimeError(f"the JVM could not do `{request['op']}`: {reply['fault']}")
            return reply
        self.close()
        self._log.seek(0)
        return {"died": self._log.read(2000).decode(errors="replace").strip() or f"status {self._process.returncode}"}

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.cpu = 0.0  # from now on it shows among this process's children

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None


class _Relay:
    def __init__(self) -> None:
        self._server: _Server | None = None
        self._opening: dict[str, Any] = {}
        self._files: RestorePoint | None = None
        self._services = Services()
        self._services.start(waits=False)  # so that a JVM's variables say where they will be
        self._stop_services()

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """Only the project's own tests get its services, and set-up's data and files again for each test or mutant."""
        if not any(name.startswith("[") for name in request.get("tests", ())):
            return self._relay(request)
        self._files = self._files or RestorePoint([os.environ["CI_EVAL_ROOT"]])
        key, values = "mutants" if request["op"] == "kills" else "tests", []
        reply: dict[str, Any] = {"cpu": self._server.cpu if self._server else 0.0}
        for each in request[key]:
            self._services.start(waits=False)
            reply = self._relay(request | {key: [each]})
            self._stop_services()
            self._files.restore([self._server.pid] if self._server else [])
            if "died" in reply:
                return reply
            values += reply["value"]
        return reply | {"value": values}

    def _stop_services(self) -> None:
        kill_descendants([self._server.pid] if self._server else [])
        self._services.release()

    def _relay(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["op"] == "open":
            self._opening = request
        if request["op"] == "together":
            fresh = _Server(self._opening["module"])
            reply = fresh.ask(request)
            fresh.close()
        else:
            reply = self._warm(is_opening=request is self._opening).ask(request)
        return reply | {"cpu": self._server.cpu if self._server else 0.0}

    def _warm(self, *, is_opening: bool) -> _Server:
        if self._server and self._server.module != self._opening["module"]:
            self._server.close()
        if self._server is None or not self._server.is_alive:
            self._server = _Server(self._opening["module"])
            if not is_opening:
                self._server.ask(self._opening)
        return self._server


def main() -> None:
    serve(_Relay)
