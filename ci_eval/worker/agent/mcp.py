"""Starts an MCP server as an agent would, to see whether it answers. An agent goes on in silence without one."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..core.rpc import serve

_CLIENT = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "ci-eval", "version": "1"}}
_HELLO = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _CLIENT}).encode() + b"\n"
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_LONGEST_LINE = 2**20


class McpProbe:
    def why_silent(self, command: Sequence[str], env: Mapping[str, str], cwd: str, seconds: float) -> str:
        """Empty if it answers."""
        known = {"CLAUDE_PROJECT_DIR": os.getcwd(), **os.environ}
        known["PATH"] = f"{os.getcwd()}/.ci-eval/venv/bin:{known.get('PATH', os.defpath)}"

        def expand(text: str) -> str:
            return _VARIABLE.sub(lambda match: known.get(match[1], match[2] or ""), text)

        with tempfile.TemporaryFile() as log:
            try:
                server = subprocess.Popen(
                    list(map(expand, command)),
                    env=known | {name: expand(value) for name, value in env.items()},
                    cwd=cwd,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                    bufsize=0,
                )
            except (OSError, ValueError) as error:
                return str(error)
            if _answers(server, seconds):
                return ""
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1][:200] if lines else "it did not answer"


def _answers(server: subprocess.Popen[bytes], seconds: float) -> bool:
    def stop() -> None:
        with suppress(OSError):
            os.killpg(server.pid, signal.SIGKILL)

    alarm = threading.Timer(seconds, stop)
    alarm.start()
    with server, suppress(OSError):
        try:
            assert server.stdin and server.stdout
            server.stdin.write(_HELLO)
            while line := server.stdout.readline(_LONGEST_LINE):
                with suppress(ValueError, AttributeError):
                    if (message := json.loads(line)).get("id") == 1:
                        return "result" in message
        finally:
            alarm.cancel()
            stop()
    return False


def main() -> None:
    serve(McpProbe)
