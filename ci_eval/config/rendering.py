"""Has templates run in config/render_child.py, so that none can use up this process's time or memory."""

from __future__ import annotations

import atexit
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ci_eval.config.render_child import Dialect
from ci_eval.errors import ConfigError

_PACKAGE_PARENT = str(Path(__file__).parents[2])
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.render_child import main; main()"


class Renderer:
    """One child serves all threads, and starts when it is first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def run(
        self,
        sources: Mapping[str, str],
        links: Mapping[tuple[str, str], str],
        variables: Mapping[str, Any] | None,
        dialect: Dialect = "jinja",
    ) -> Any:
        request = pickle.dumps((tuple(sources.items()), tuple(links.items()), variables, dialect))
        with self._lock:
            line = b""
            try:
                line = self._exchange(request)
            finally:
                status = None if line.endswith(b"\n") else self._stop()
        if status is not None:
            cause = "ran for too long" if status == -signal.SIGPROF else "used too much memory"
            raise ConfigError(f"{next(iter(sources))}: the template {cause}; simplify it")
        answer = json.loads(line)
        if "error" in answer:
            raise ConfigError(answer["error"])
        return answer["value"]

    def _exchange(self, request: bytes) -> bytes:
        if self._child is None:
            command = [sys.executable, "-I", "-S", "-c", _START, *filter(os.path.isabs, sys.path), _PACKAGE_PARENT]
            # It runs a change's templates, so it gets no key. Python itself may need to find its library.
            env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH") if name in os.environ}
            # Its own session, so that Ctrl-C reaches only us.
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, start_new_session=True
            )
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            self._child.stdin.write(request)
            self._child.stdin.flush()
        return self._child.stdout.readline()

    def _stop(self) -> int:
        child, self._child = self._child, None
        if child is None:
            return 0
        child.kill()
        with suppress(BrokenPipeError), child:
            pass
        return child.wait()


class _JsonObject(dict[str, Any]):
    def __str__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


class _JsonList(list[Any]):
    def __str__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


def printed_as_json(value: Any) -> Any:
    """So that `{{ desired_schema }}` gives JSON, and not Python's spelling of it."""
    if isinstance(value, dict):
        return _JsonObject({key: printed_as_json(each) for key, each in value.items()})
    return _JsonList(map(printed_as_json, value)) if isinstance(value, list) else value
