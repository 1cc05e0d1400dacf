"""Stand-ins for the command line and standard input, which under a test runner are the runner's own.

They are in place before the project is imported, as it may keep them, say as a parameter's default.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any


class Arguments(list[str]):
    def __init__(self, on_read: Callable[[str], None]) -> None:
        super().__init__(["program"])
        self.is_given = False  # by the test
        self._on_read = on_read

    def __getitem__(self, index: Any) -> Any:
        if index != 0 and not self.is_given:
            self._on_read("reads the command line")
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.is_given = True
        super().__setitem__(index, value)


class NoInput(io.RawIOBase):
    def __init__(self, on_read: Callable[[str], None]) -> None:
        self._on_read = on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._on_read("waits for input")
        return 0

    def fileno(self) -> int:
        self._on_read("waits for input")
        return 0

    def close(self) -> None:
        """The built-in `exit` calls this."""
