"""How large a source may be. Its files are held in memory."""

from __future__ import annotations

from dataclasses import dataclass

from ci_eval.errors import SetupError

MAX_FILES = 100_000
MAX_BYTES = 512 * 2**20
MAX_PATH = 1024


@dataclass
class Allowance:
    name: str
    files: int = 0
    size: int = 0

    def take(self, path: str, size: int) -> None:
        """Call this before reading an entry, so that a compression bomb is never unpacked."""
        self.files += 1
        self.size += size
        if len(path) > MAX_PATH:
            raise SetupError(f"{self.name} has a path of over {MAX_PATH} characters, {path!r:.80}; shorten it")
        if self.files > MAX_FILES or self.size > MAX_BYTES:
            raise SetupError(
                f"{self.name} has over {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB; "
                "use a `local` source with just the part to measure"
            )
