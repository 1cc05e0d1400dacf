"""A Node.js process that stays, and answers one line of JSON with another."""

from __future__ import annotations

import json
import os
import select
import subprocess
from contextlib import suppress
from typing import Any

from ..core.clock import Clock


class WarmNode:
    def __init__(self, script: str) -> None:
        self._command = ["node", os.path.join(os.path.dirname(__file__), script)]
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: dict[str, Any], seconds: float) -> Any:
        """None if it ends or takes longer. The next request then starts another."""
        self._process = self._process or subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stdin, stdout, clock = self._process.stdin, self._process.stdout, Clock()
        assert stdin and stdout
        with suppress(BrokenPipeError):
            stdin.write(json.dumps(request).encode() + b"\n")
            stdin.flush()
            while not select.select([stdout], [], [], 0.1)[0]:
                if clock.read() > seconds:
                    break
            else:
                if (line := stdout.readline()).endswith(b"\n"):
                    return json.loads(line)
        self.stop()
        return None

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(BrokenPipeError), process:
                pass
