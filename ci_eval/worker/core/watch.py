"""Tells from the kernel's events which folders have changed, or which files in them were opened."""

from __future__ import annotations

import os
import struct
import sys
from contextlib import suppress

from .processes import libc

# IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
OPENING = 0x20  # IN_OPEN
_EVENT = struct.Struct("iIII")
_OVERFLOW = -1


class Watch:
    def __init__(self, events: int = _CHANGES) -> None:
        self._events = events
        self._handle = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._folders: dict[int, str] = {}

    def add(self, folder: str) -> None:
        if self._handle >= 0:
            number = libc.inotify_add_watch(self._handle, os.fsencode(folder), self._events)
            self._folders[number] = folder
            if number < 0:  # the user's share of watches is used up
                self.close()

    def changed(self) -> set[str] | None:
        """The folders with an event since the last call. None if any may have had one."""
        events = self._read()
        return None if events is None else {self._folders[number] for number, _ in events}

    def files(self) -> set[str] | None:
        """As `changed`, but the files."""
        events = self._read()
        return None if events is None else {f"{self._folders[number]}/{os.fsdecode(name)}" for number, name in events}

    def close(self) -> None:
        if self._handle >= 0:
            os.close(self._handle)
            self._handle = -1

    def _read(self) -> set[tuple[int, bytes]] | None:
        if self._handle < 0:
            return None
        found = set()
        with suppress(BlockingIOError):
            while events := os.read(self._handle, 2**16):
                position = 0
                while position < len(events):
                    number, _, _, size = _EVENT.unpack_from(events, position)
                    position += _EVENT.size + size
                    found.add((number, events[position - size : position].rstrip(b"\0")))
        return None if (_OVERFLOW, b"") in found else found
