"""Files into and out of a job."""

from __future__ import annotations

import os
import stat
from contextlib import suppress


def put(entries: list[tuple[str, int, str]], body: bytes) -> None:
    """Each entry is a path, its share of `body`, and its kind: `file`, `program` or `link`."""
    position = 0
    for path, size, kind in entries:
        data = body[position : position + size]
        position += size
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        # Replaced, not opened: the code may have left a link or a pipe in its place.
        with suppress(FileNotFoundError):
            kind = "program" if kind == "file" and _is_program(os.lstat(path).st_mode) else kind
            os.unlink(path)
        if kind == "link":
            os.symlink(data, path)
            continue
        with open(path, "xb") as file:
            file.write(data)
            os.fchmod(file.fileno(), 0o755 if kind == "program" else 0o644)


def get(path: str, max_bytes: int) -> bytes | None:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > max_bytes:
                return None
            return file.read(status.st_size)
    except (OSError, ValueError):
        return None


def _is_program(mode: int) -> bool:
    return stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)
