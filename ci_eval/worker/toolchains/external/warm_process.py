"""A compiler that stays running, as loading it takes far longer than using it. It answers each line in JSON."""

from __future__ import annotations

import json
import select
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# Past this, the project's own commands decide instead, so a busy machine changes no verdict.
_SECONDS = 120


class WarmProcess:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._tries = 2  # an earlier answer may have ended the process

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def ask(self, line: str) -> Any:
        """None if no reply comes, even from a new process. It is then not started again."""
        for _ in range(self._tries):
            with suppress(OSError, ValueError):
                return self._ask(line)
            self.stop()
        self.stop(for_good=True)
        return None

    def stop(self, *, for_good: bool = False) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()
        self._process, self._tries = None, 0 if for_good else self._tries

    def _ask(self, line: str) -> Any:
        process = self._process = self._process or subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert process.stdin and process.stdout
        process.stdin.write(line.encode() + b"\n")
        process.stdin.flush()
        if not select.select([process.stdout], [], [], _SECONDS)[0]:
            raise TimeoutError
        return json.loads(process.stdout.readline())
