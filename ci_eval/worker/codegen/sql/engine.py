"""What the engines share. Each one's module has an `ENGINE`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

MAX_ROWS = 1_000_000
# These set only how a client shows results or guards its schema.
_HARMLESS_COMMAND = re.compile(
    r"\.(?:bail|changes|dbconfig|echo|exit|headers?|mode|nullvalue|print|quit|timer|width)\b"
)


class Refused(Exception):
    """The script or the query is at fault, and the message says how."""


class Database(Protocol):
    def rows(self, query: str) -> Sequence[Sequence[Any]]:
        """At most one more than `MAX_ROWS`. It leaves nothing that a later query could see. Raises `Refused`."""

    def close(self) -> None: ...


class Engine(Protocol):
    def load(self, file: Path, is_script: bool) -> Database:
        """Raises `Refused`."""


def without_client_commands(script: str, is_complete: Callable[[str], bool]) -> str:
    """Drops the harmless ones of the lines that begin with a dot, which are for the command-line client."""

    def kept() -> Iterator[str]:
        statement = ""
        for line in script.splitlines(keepends=True):
            if statement or not line.startswith("."):
                statement += line if statement or not re.match(r"\s*(?:--|$)", line) else ""
                statement = "" if ";" in line and is_complete(statement) else statement
                yield line
            elif not _HARMLESS_COMMAND.match(line):
                raise Refused(f"`{line.strip():.80}` is a command of the client; give the data as SQL")

    return "".join(kept()) if re.search(r"(?m)^\.", script) else script
