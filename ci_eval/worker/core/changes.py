"""Changed, new and deleted files, as they travel to a job and are laid over its project."""

from __future__ import annotations

import base64
import os
import stat
from collections.abc import Mapping

from .trees import remove

# The new contents by path from the project's root. None deletes the file.
FileChanges = Mapping[str, bytes | None]
EncodedChanges = Mapping[str, str | None]


def encode_changes(changes: FileChanges) -> EncodedChanges:
    return {path: None if data is None else base64.b64encode(data).decode() for path, data in changes.items()}


def decode_changes(changes: EncodedChanges) -> FileChanges:
    return {path: None if text is None else base64.b64decode(text) for path, text in changes.items()}


def apply_changes(changes: FileChanges) -> None:
    # Deletions first, since a file may give way to a folder of its name.
    for path, data in sorted(changes.items(), key=lambda change: change[1] is not None):
        before = os.stat(path) if os.path.isfile(path) and not os.path.islink(path) else None
        if data is None or before is None:
            remove(path)
        else:
            os.chmod(path, before.st_mode | stat.S_IWUSR)
        if data is not None:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
            # Python trusts cached bytecode if the size and the second of the last change are as they were.
            if before and path.endswith(".py") and int(os.stat(path).st_mtime) == int(before.st_mtime):
                os.utime(path, (before.st_atime, before.st_mtime + 1))
