"""The warm worker of a job for queries. One child keeps the databases open, until a query times out or kills it."""

from __future__ import annotations

import json
import os
import signal
from contextlib import suppress
from typing import Any

from ...core.channel import connect
from ...core.processes import adopt_orphans
from ...core.rpc import serve
from ...core.supervise import Child, write_all
from ..endings import describe_ending
from .session import SqlSession

_LOADING_SECONDS = 300
_NOTHING = "{}"


class SqlServer:
    def __init__(self, dialect: str, settings: dict[str, Any]) -> None:
        adopt_orphans()
        self._dialect, self._settings = dialect, settings
        self._child: Child | None = None
        self._requests = -1

    def run(self, database: str, is_script: bool, query: str, timeout: float, exhaustive: bool) -> dict[str, Any]:
        """`database` names a file in the scratch folder."""
        source = {"file": os.path.join(os.environ["CI_EVAL_SCRATCH"], database), "is_script": is_script}
        ended = self._ask(source | {"query": query}, timeout)
        if ended.get("report") == _NOTHING:
            ended = self._ask(source | {"query": None}, _LOADING_SECONDS)
        if ended.get("report") == _NOTHING:
            ended = self._ask(source | {"query": query}, timeout)
        return ended

    def _ask(self, request: dict[str, Any], seconds: float) -> dict[str, Any]:
        child = self._child = self._child or self._start()
        child.allow(seconds)
        with suppress(BrokenPipeError):
            write_all(self._requests, json.dumps(request).encode() + b"\n")
        if not (report := next(child.lines(), b"")):
            child.stop()
            os.close(self._requests)
            self._child = None
        ended = describe_ending(child, report, seconds)
        # What an engine printed may be of an earlier query.
        return ended | {"log": ""} if report else ended

    def _start(self) -> Child:
        theirs, self._requests = os.pipe()
        child = Child(lambda results: self._serve(theirs, results), _LOADING_SECONDS)
        os.close(theirs)
        if not next(child.lines(), b""):
            raise RuntimeError(f"{self._dialect} did not start: {child.log}")
        return child

    def _serve(self, requests: int, results: int) -> None:
        connect().close()
        os.close(self._requests)
        session = SqlSession(self._dialect, self._settings)
        write_all(results, b"ready\n")
        try:
            with open(requests, "rb") as lines:
                for line in lines:
                    write_all(results, json.dumps(session.answer(**json.loads(line))).encode() + b"\n")
        except ConnectionError as error:
            # As when the kernel has killed the server for its memory. Ending the same way lets the same rules judge it.
            os.write(2, str(error).encode())
            os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    serve(SqlServer)
