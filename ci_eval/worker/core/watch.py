"""Tells which folders have changed, from the kernel's events, so that the others need not be read."""

from __future__ import annotations

import os
import struct
import sys

from .processes import libc

# IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_EVENT = struct.Struct("iIII")
_OVERFLOW = -1


class Watch:
    def __init__(self) -> None:
        self._handle = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._folders: dict[int, str] = {}

    def add(self, folder: str) -> None:
        if self._handle >= 0:
            number = libc.inotify_add_watch(self._handle, os.fsencode(folder), _CHANGES)
            self._folders[number] = folder
            if number < 0:  # the user's share of watches is used up
                self.close()

    def changed(self) -> set[str] | None:
        """Since the last call. None if any may have."""
        if self._handle < 0:
            return None
        numbers = set()
        try:
            while events := os.read(self._handle, 2**16):
                position = 0
                while position < len(events):
                    number, _, _, size = _EVENT.unpack_from(events, position)
                    numbers.add(number)
                    position += _EVENT.size + size
        except BlockingIOError:
            pass
        return None if _OVERFLOW in numbers else {self._folders[number] for number in numbers}

    def close(self) -> None:
        if self._handle >= 0:
            os.close(self._handle)
            self._handle = -1
