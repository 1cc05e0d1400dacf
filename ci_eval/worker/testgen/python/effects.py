"""Stops code from acting on the world while it is imported or called with made-up arguments.

This keeps accidents from happening and tests from depending on a machine. It is no defence: the sandbox is.
"""

from __future__ import annotations

import asyncio
import os
import sys
import time
from types import FrameType
from typing import Any, NoReturn

_ACTS = {
    **dict.fromkeys(("os.system", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn"), "starts a process"),
    **dict.fromkeys(("subprocess.Popen", "webbrowser.open"), "starts a process"),
    **dict.fromkeys(("os.kill", "os.killpg", "signal.pthread_kill"), "sends a signal"),
    **dict.fromkeys(("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg"), "uses the network"),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"), "uses the network"),
    **dict.fromkeys(("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.link", "os.symlink"), "changes files"),
    **dict.fromkeys(("os.chmod", "os.chown", "os.truncate", "os.utime", "shutil.rmtree"), "changes files"),
    "builtins.input": "waits for input",
}
# Harmless at import, but a test that does one of these depends on its surroundings or alters them.
_LEAKS = frozenset(("os.chdir", "os.putenv", "os.unsetenv", "_thread.start_new_thread", "sqlite3.connect"))
_NEW_PROGRAMS = frozenset(("os.system", "os.posix_spawn", "subprocess.Popen"))
_READS = frozenset(("open", "os.listdir", "os.scandir"))
_WATCHED = frozenset(_ACTS) | _LEAKS | _READS
_YIELDING_SECONDS = 0.05
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Blocked(BaseException):
    """Raised in place of an effect."""


class Guard:
    def __init__(self, root: str, package: tuple[str, ...]) -> None:
        self.mode = ""  # "import", "call", or off
        self.blocked = ""  # what was last refused, in case the exception was swallowed
        self.processes = 0  # how many have been started, in any mode
        self._package = package
        self._readable = tuple(
            os.path.join(folder, "") for folder in (root, sys.prefix, sys.base_prefix, *sys.path) if folder
        )
        sys.addaudithook(self._audit)
        self.allows_sleep = True
        # Before the project is imported, as it may take the function itself with `from time import sleep`.
        self._real_sleep, time.sleep = time.sleep, self._sleep
        self._real_async_sleep, asyncio.sleep = asyncio.sleep, self._async_sleep

    def refuse(self, what: str) -> NoReturn:
        self.blocked = what
        raise Blocked(what)

    def _sleep(self, seconds: Any) -> None:
        if not self.allows_sleep:
            self.refuse("sleeps")
        self._real_sleep(seconds)

    async def _async_sleep(self, delay: Any, result: Any = None) -> Any:
        """A short one only lets other tasks run."""
        if not self.allows_sleep and delay > _YIELDING_SECONDS:
            self.refuse("sleeps")
        return await self._real_async_sleep(delay, result)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        what = _ACTS.get(event, "")
        self.processes += event in _NEW_PROGRAMS
        if not self.mode:
            return
        path = os.fsdecode(arguments[0]) if event in _READS and isinstance(arguments[0], str | bytes) else None
        if event == "open" and path != os.devnull and arguments[2] & _WRITING:
            what = "writes a file"
        if self.mode == "import":
            if what and is_projects_doing(self._package):
                self.refuse(what)
        elif what or event in _LEAKS or (event in _READS and not self._is_readable(event, path or "")):
            self.refuse(what or "depends on its surroundings")

    def _is_readable(self, event: str, path: str) -> bool:
        """A late import, or a search for plugins, lists the folders of `sys.path` themselves."""
        return path == os.devnull or (path + os.sep * (event == "os.listdir" and bool(path))).startswith(self._readable)


def is_projects_doing(package: tuple[str, ...]) -> bool:
    """Whether the project's code is on the stack. What a dependency does when it is imported does not count."""
    frame: FrameType | None = sys._getframe(2)
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(package):
            return True
        if frame.f_code.co_name == "<module>" and not file.startswith("<"):
            return False
        frame = frame.f_back
    return False
