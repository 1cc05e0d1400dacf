"""Notices what a test does outside memory: files that it reads or leaves, and processes that it starts."""

from __future__ import annotations

import _posixsubprocess
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .heap import Sources
from .tables import State, of_process

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_ALTERING = frozenset(
    ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link", "os.symlink", "os.truncate", "os.chmod",
     "shutil.rmtree", "sqlite3.connect")
)  # fmt: skip
_STARTING = frozenset(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"))
_PRIVATE = frozenset(("tempfile.mkstemp", "tempfile.mkdtemp"))
_PYTEST_FOLDER = re.compile(r".*?/pytest-of-[^/]+(/[^/]+){0,2}")
_EVENTS = _ALTERING | _STARTING | _PRIVATE | {"open"}
# These read source on behalf of the import system or of pytest's report, not of the test.
_INCIDENTAL = frozenset(("_rewrite_test", "_read_pyc", "warning_record_to_str", "_formatwarnmsg_impl"))
_INCIDENTAL |= {"_traceback_for_log"}
# Hypothesis reads every module for values to try. Its tests must pass for any, so that cannot decide one.
_INCIDENTAL |= {"constants_from_module"}


@dataclass
class Effects:
    read: set[str] = field(default_factory=set)  # the project's Python files
    left: set[State] = field(default_factory=set)  # the files that are now otherwise


class EffectWatcher:
    """There is no way to remove an audit hook, so make this only in a process that is thrown away."""

    def __init__(self, sources: Sources, on_start: Callable[[], None] = lambda: None) -> None:
        """`on_start` is called before each process starts."""
        self._on_start = on_start
        self._is_starting = False
        self._sources = sources
        self._root = os.getcwd()
        self._effects = Effects()
        self._touched: dict[str, object] = {}
        self._private: tuple[str, ...] = ()
        self._listing: dict[str, object] | None = None
        events, notice = _EVENTS, self._notice

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in events and not self._is_starting:
                notice(event, arguments)

        sys.addaudithook(audit)
        # multiprocessing starts interpreters through this, which raises no event.
        fork_exec = _posixsubprocess.fork_exec

        def watched_fork_exec(*arguments: Any) -> Any:
            notice("subprocess.Popen", arguments[:1])
            return fork_exec(*arguments)

        _posixsubprocess.fork_exec = watched_fork_exec

    def take(self) -> Effects:
        """What happened since the last call."""
        effects, self._effects = self._effects, Effects()
        left = {path for path in self._touched if _status(path) != self._touched[path]}
        if self._listing is not None:
            left |= {path for path, _ in self._listing.items() ^ _list_files(self._root).items()}
        effects.left = {of_process(path.removeprefix(self._root)) for path in left if not self._is_private(path)}
        self._touched, self._private, self._listing = {}, (), None
        return effects

    def _is_private(self, path: str) -> bool:
        """No other test knows the name of a temporary file, or of a folder that pytest made for this one."""
        if found := _PYTEST_FOLDER.match(path):
            return found[0] == path or self._touched.get(found[0], "older") is None
        return path.startswith(self._private)

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTING:
            if _asks_about_the_machine(sys._getframe()):
                return
            self._is_starting = True
            try:
                self._on_start()
            finally:
                self._is_starting = False
            self._listing = _list_files(self._root) if self._listing is None else self._listing
            return
        paths = arguments[:2] if event in ("os.rename", "os.link", "os.symlink") else arguments[:1]
        for given in paths:
            if not isinstance(given, str | bytes | os.PathLike):
                continue
            try:
                path = os.path.abspath(os.fsdecode(given))
            except (OSError, TypeError):
                continue
            if event in _PRIVATE:
                self._private += (path,)
            elif event != "open" or arguments[2] & _WRITING:
                if not path.startswith("/dev/") and "__pycache__" not in path:
                    self._touched.setdefault(path, _status(path))
            elif (source := self._sources.find(path)) and not _is_incidental(sys._getframe()):
                self._effects.read.add(source)


def _is_incidental(frame: FrameType | None) -> bool:
    for _ in range(14):
        if frame is None:
            break
        if frame.f_code.co_name == "get_data":  # pkgutil and linecache also read through a loader
            return frame.f_back is not None and frame.f_back.f_code.co_name in ("get_code", "probed_code")
        if frame.f_code.co_name in _INCIDENTAL:
            return True
        frame = frame.f_back
    return False


def _asks_about_the_machine(frame: FrameType | None) -> bool:
    """These parts of the standard library run programs such as `uname`, which cannot run the project."""
    while frame and frame.f_globals.get("__name__") in (__name__, "subprocess", "os"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in ("platform", "uuid", "ctypes.util")


def _status(path: str) -> object:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    return (status.st_mode,) if os.path.isdir(path) else (status.st_mode, status.st_size, status.st_mtime_ns)


def _list_files(root: str) -> dict[str, object]:
    """Another process raises no event here, so what it leaves has to be looked for."""
    found = {}
    for top in (root, os.environ.get("HOME", root), os.environ.get("TMPDIR", root)):
        for folder, folders, names in os.walk(top):
            is_environment = "pyvenv.cfg" in names
            skipped = ("__pycache__", "node_modules", "pytest-of-", ".")
            folders[:] = [] if is_environment else [name for name in folders if not name.startswith(skipped)]
            found.update({f"{folder}/{name}": _status(f"{folder}/{name}") for name in names + folders})
    return found
