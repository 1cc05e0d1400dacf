"""One server, as a descendant of this process, which ends it with all the others."""

from __future__ import annotations

import os
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from ..core.trees import remove

HOST = "127.0.0.1"
_START_SECONDS = 120


class RunningService:
    """Each starts from the data that set-up left. Raises `RuntimeError` with the server's log if it does not answer."""

    def __init__(self, name: str, data: str, port: int, start: Sequence[str], ready: Sequence[str]) -> None:
        self.data = Path(os.environ["CI_EVAL_SCRATCH"], name)
        # Jobs that are not containers share one loopback, where two could ask for a port at once.
        self.port = port if os.environ.get("CI_EVAL_CONTAINER") else _free_port()
        remove(str(self.data))
        subprocess.run(["cp", "-pPR", Path.home() / data, self.data], check=True)
        env = os.environ | {"SERVICE_DATA": str(self.data), "SERVICE_PORT": str(self.port)}
        log = self.data.with_suffix(".log")
        with log.open("wb") as file:
            self._server = subprocess.Popen(start, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        deadline = time.monotonic() + _START_SECONDS
        while subprocess.run(ready, env=env, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start: {' '.join(log.read_text(errors='replace').split())[-500:]}")
            time.sleep(0.02)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])
