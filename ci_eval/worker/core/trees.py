"""Removes what untrusted code has left, however it is locked or nested."""

from __future__ import annotations

import os
import stat


def remove(path: str) -> None:
    """A file, link or folder, if it is there. Links are never followed."""
    try:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
    except (FileNotFoundError, NotADirectoryError):
        return
    # One open folder and no recursion, so that depth meets no limit on paths, handles or the stack.
    handle = _enter(path, None)
    trail: list[tuple[str, list[str]]] = []
    try:
        folders = _remove_files(handle)
        while folders or trail:
            previous = handle
            if folders:
                name = folders.pop()
                handle = _enter(name, previous)
                os.close(previous)
                trail.append((name, folders))
                folders = _remove_files(handle)
            else:
                name, folders = trail.pop()
                handle = os.open("..", os.O_RDONLY, dir_fd=previous)
                os.close(previous)
                os.rmdir(name, dir_fd=handle)
    finally:
        os.close(handle)
    os.rmdir(path)


def _enter(name: str, parent: int | None) -> int:
    os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _remove_files(handle: int) -> list[str]:
    """Returns the names of the folders, which are left."""
    with os.scandir(handle) as listing:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
    for name, is_folder in entries:
        if not is_folder:
            os.unlink(name, dir_fd=handle)
    return [name for name, is_folder in entries if is_folder]
