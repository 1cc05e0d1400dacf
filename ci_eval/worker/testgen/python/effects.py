"""Stops code from acting on the world while it is imported or called with made-up arguments.

This keeps accidents from happening and tests from depending on a machine. It is no defence: the sandbox is.
"""

from __future__ import annotations

import asyncio
import io
import linecache
import os
import pathlib
import re
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any, NoReturn

from ...core.trees import remove
from ...services.running import VARIABLE
from .standard_input import Arguments, NoInput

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
_LISTS = frozenset(("os.listdir", "os.scandir"))
_READS = _LISTS | {"open"}
_WATCHED = frozenset(_ACTS) | _LEAKS | _READS
# How many of an event's first arguments are paths.
_PATHS = dict.fromkeys((*_READS, "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.truncate", "os.utime"), 1)
_PATHS |= {"shutil.rmtree": 1, "os.chdir": 1, "sqlite3.connect": 1, "os.rename": 2, "os.link": 2, "os.symlink": 2}
_PATH_TYPES = (str, bytes, os.PathLike)
_PATH_MODULES = re.compile(r"(genericpath|posixpath|pathlib|os|glob|django\.core\.files\.storage)(\.|$)")
_FINDERS_OF_MODULES = ("importlib", "_frozen_importlib", "pkgutil")
_SETTINGS_FILE = re.compile(r"(rc|config|\.(toml|ini|cfg|conf|json|ya?ml))$")
_REMOVES = re.compile(r"\b(rmtree|unlink|os\.(remove|rename|replace)|shutil\.move|\w*delete\w*|remove_\w+)\(")
_LOOPBACK = re.compile(r"'(127\.0\.0\.1|localhost|::1)'")
_IN_MEMORY = re.compile(r"^(file:)?:memory:|[?&]mode=memory|^$")
_LOG = re.compile(r"(\.log|/logs?/[^/]*)$")
_YIELDING_SECONDS = 0.05
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Blocked(BaseException):
    """Raised in place of an effect."""


class Guard:
    def __init__(self, root: str, package: tuple[str, ...]) -> None:
        self.mode = ""  # "import", "call", "request", "request without fixtures", or off
        self.used_folder = False  # since `tidy`
        self.has_made_file = False  # in an import
        self.may_make_files = True
        self._root, self._job = root, os.path.dirname(root)
        self._made_folders: list[str] | None = None  # in `keeping_folders`
        self._folder = ""  # where a call may read and write
        self._temporary = os.path.realpath(tempfile.gettempdir())
        sys.argv = self._arguments = Arguments(self._on_read)
        sys.stdin = self._input = io.TextIOWrapper(io.BufferedReader(NoInput(self._on_read)), "utf-8")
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

    @contextmanager
    def keeping_folders(self) -> Iterator[None]:
        """Later forks get the folders that are made in here. An import runs once, and a fixture may remove them."""
        made: list[str] = []
        self._made_folders = made
        yield
        self._made_folders = None
        kept = [each for each in made if _lies_in(each, self._job) and os.path.isdir(each)]

        def make_again() -> None:
            for folder in kept:
                if not os.path.lexists(folder):
                    os.makedirs(folder)

        os.register_at_fork(after_in_child=make_again)

    def confine_to(self, folder: str) -> None:
        """From now on calls run in this empty folder, and may change what it holds. For good, so only in a fork."""
        tempfile.tempdir = self._folder = os.path.realpath(folder)
        os.chdir(folder)
        self.watch_unaudited_calls()
        start = threading.Thread.start
        # A daemon, such as a watchdog, would outlive its call. Tests are later run with it, and must pass then too.
        threading.Thread.start = lambda thread: None if thread.daemon else start(thread)  # type: ignore[assignment,method-assign]
        self.mode = "call"

    def tidy(self) -> bool:
        """Undoes what the last call did to its folder and its input. Returns whether it used the folder."""
        sys.stdin, self._arguments.is_given = self._input, False
        if not self.used_folder:
            return False
        mode, self.mode, self.used_folder = self.mode, "", False
        os.chdir(os.sep)
        remove(self._folder)
        os.mkdir(self._folder)
        os.chdir(self._folder)
        self.mode = mode
        return True

    def watch_unaudited_calls(self) -> None:
        """libcurl's connections and a look at a path raise no audit event. For good, so only in a fork."""
        if module := sys.modules.get("pycurl"):
            vars(module)["Curl"] = lambda: self.refuse("uses the network")
        for name in ("stat", "lstat", "access"):
            setattr(os, name, self._watching(getattr(os, name)))
        if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10 took the function at import
            accessor.stat = staticmethod(os.stat)

    def _watching(self, look: Callable[..., Any]) -> Callable[..., Any]:
        def watched(path: Any, *arguments: Any, **options: Any) -> Any:
            if self.mode and isinstance(path, _PATH_TYPES) and (asker := self._asking_file(sys._getframe(1))):
                if self.mode == "call":
                    self._check_look(os.fsdecode(path), asker)
                elif not os.path.lexists(path):
                    self._check_requests_look(os.fsdecode(path), asker)
            return look(path, *arguments, **options)

        return watched

    def _asking_file(self, frame: FrameType) -> str:
        """The project's file that asks about a path. Empty if a library asks for its own sake."""
        while frame.f_back and _PATH_MODULES.match(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        return frame.f_code.co_filename if frame.f_code.co_filename.startswith(self._package) else ""

    def _check_requests_look(self, path: str, module_file: str) -> None:
        """What is missing or empty here may hold a developer's uploads, of which the test's database knows nothing."""
        if "\0" not in path and _may_remove(module_file) and not _lies_in(path, self._temporary):
            self.refuse("depends on its surroundings")

    def _check_look(self, path: str, module_file: str) -> None:
        """A path that is missing here may exist where the test is run, and the code may then change it."""
        if "\0" in path:
            return
        if _lies_in(path, self._folder):
            self.used_folder = True
        elif not os.path.lexists(path):
            is_setting = _is_missing_setting(path) and _SETTINGS_FILE.search(path)
            if not is_setting or _may_remove(module_file):
                self.refuse("depends on its surroundings")

    def _sleep(self, seconds: Any) -> None:
        if not self.allows_sleep:
            self.refuse("sleeps")
        self._real_sleep(seconds)

    async def _async_sleep(self, delay: Any, result: Any = None) -> Any:
        """A short one only lets other tasks run."""
        if not self.allows_sleep and delay > _YIELDING_SECONDS:
            self.refuse("sleeps")
        return await self._real_async_sleep(delay, result)

    def _on_read(self, what: str) -> None:
        if self.mode == "call":
            self.refuse(what)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        what = _ACTS.get(event, "")
        self.processes += event in _NEW_PROGRAMS
        if event == "os.mkdir" and self._made_folders is not None:
            self._made_folders.append(os.path.abspath(os.fsdecode(arguments[0])))
        if not self.mode or (event == "builtins.input" and sys.stdin is not self._input):
            return
        paths = [os.fsdecode(each) for each in arguments[: _PATHS.get(event, 0)] if isinstance(each, _PATH_TYPES)]
        if event == "open" and paths != [os.devnull] and arguments[2] & _WRITING:
            what = "writes a file"
        if self.mode == "import":
            if what and is_projects_doing(self._package) and not self._only_adds(event, paths, arguments):
                self.refuse(what)
        elif self.mode == "call":
            # `open` also takes a number, and in another process that may be the test runner's own output.
            descriptors = [f"/proc/self/fd/{each}" for each in arguments[:1] if isinstance(each, int)]
            self._check_call(event, what, paths or descriptors)
        elif what or event == "sqlite3.connect":
            self._check_request(event, what, paths, arguments)
        elif event in _LISTS and paths and (asker := self._asking_file(sys._getframe(1))):
            self._check_requests_look(paths[0], asker)

    def _only_adds(self, event: str, paths: list[str], arguments: tuple[Any, ...]) -> bool:
        """As an application does when it starts: it makes its folders, opens its log, and stores a new secret key."""
        if event not in ("os.mkdir", "open") or not paths:
            return False
        [path] = paths
        is_new = not os.path.lexists(path)
        if not (_lies_in(path, self._job) or _lies_in(path, self._temporary)):
            return event == "os.mkdir" and not is_new
        if event == "os.mkdir" or (arguments[2] & os.O_APPEND and _LOG.search(path)):
            return True
        self.has_made_file |= is_new
        return is_new and self.may_make_files

    def _check_call(self, event: str, what: str, paths: list[str]) -> None:
        if event in _READS and not what and paths and self._is_readable(event, paths[0]):
            if event in _LISTS and self._lists_projects_folder(paths[0]):
                self.refuse("depends on its surroundings")
            return
        # With no path, it is the working folder itself.
        is_inside = all(_lies_in(each, self._folder) for each in paths) if paths else self.used_folder
        if event in _PATHS and self._folder and is_inside:
            self.used_folder = True
        elif what or event != "open" or not (paths and _is_missing_setting(paths[0])):
            self.refuse(what or "depends on its surroundings")

    def _check_request(self, event: str, what: str, paths: list[str], arguments: tuple[Any, ...]) -> None:
        """It may change temporary files. Where the project's own fixtures chose the database, it may use that."""
        is_in_memory = event == "sqlite3.connect" and all(map(_IN_MEMORY.search, paths))
        if is_in_memory or (event in _PATHS and all(_lies_in(each, self._temporary) for each in paths)):
            return
        is_local = event in ("socket.connect", "socket.getaddrinfo") and _LOOPBACK.search(repr(arguments[:2]))
        if not (self.mode == "request" and (event == "sqlite3.connect" or (is_local and VARIABLE in os.environ))):
            self.refuse(what or "opens a database")

    def _lists_projects_folder(self, path: str) -> bool:
        """It may hold more files where the test is run, such as uploads, and the code may then change those."""
        if not _lies_in(path, self._root) or _lies_in(path, sys.prefix) or _lies_in(path, self._folder):
            return False
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__", "").startswith(_FINDERS_OF_MODULES):
                return False
            if frame.f_code.co_filename.startswith(self._package):
                return True
        return False

    def _is_readable(self, event: str, path: str) -> bool:
        """A late import, or a search for plugins, lists the folders of `sys.path` themselves."""
        return path == os.devnull or (path + os.sep * (event == "os.listdir" and bool(path))).startswith(self._readable)


def _lies_in(path: str, folder: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))


@cache
def _may_remove(module_file: str) -> bool:
    return any(map(_REMOVES.search, linecache.getlines(module_file)))


def _is_missing_setting(path: str) -> bool:
    """Most programs look for a user's settings as they start, and do without."""
    return path.startswith(os.path.expanduser("~/.")) and not os.path.lexists(path)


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
