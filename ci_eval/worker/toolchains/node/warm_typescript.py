"""The project's own parser of TypeScript, kept running, as loading it takes far longer than parsing a file."""

from __future__ import annotations

import json
import select
import subprocess
from contextlib import suppress
from pathlib import Path

_SCRIPT = Path(__file__).with_name("node_syntax.cjs")
# Past this, the runner and the check of types decide instead.
_SECONDS = 120


class TypeScriptParser:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def first_error(self, path: str, intact: bytes) -> str:
        """Empty if the file parses, or if the project has no parser that accepts its intact text."""
        request = json.dumps([f"./{path}", intact.decode(errors="replace")]).encode() + b"\n"
        for _ in range(2):  # an earlier answer may have ended the process
            with suppress(OSError, ValueError):
                return self._ask(request)
            self._stop()
        return ""

    def _ask(self, request: bytes) -> str:
        process = self._process = self._process or subprocess.Popen(
            ["node", str(_SCRIPT)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert process.stdin and process.stdout
        process.stdin.write(request)
        process.stdin.flush()
        if not select.select([process.stdout], [], [], _SECONDS)[0]:
            raise TimeoutError
        return str(json.loads(process.stdout.readline()))

    def _stop(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()
        self._process = None
