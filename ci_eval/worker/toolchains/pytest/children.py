"""Follows the recorded run into the processes that tests start: forks, other interpreters and any other program.

An interpreter finds the probes in the bytecode that is cached beside the source, whatever its flags and variables.
The kernel tells of a process that opens the source itself, as one does that runs it as a script or copies it.
"""

from __future__ import annotations

import importlib.util
import marshal
import os
import struct
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType

from ...core.processes import adopt_orphans, descendants, read_kernel_file, status_fields
from ...core.watch import OPENING, Watch
from . import probes
from .heap import Sources, loaded_modules

# It imports nothing, as a test may count imports, and opens the log by name, as a fork may close what it inherits.
_REPORTER = """
class Reporter:
    def __setattr__(self, name, value, open=open):
        if name not in self.__dict__:
            self.__dict__[name] = value
            with open({log!r}, "ab", buffering=0) as file:
                file.write(name.encode("utf-8", "surrogateescape") + b"\\0")
"""
_LOADED = "="


@dataclass(frozen=True)
class ChildReach:
    fired: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    is_unknown: bool = False  # some process may have run any of the project's code unseen


class Children:
    def __init__(self, sources: Sources) -> None:
        adopt_orphans()
        self.loaded: set[str] = set()  # the files that other interpreters imported
        self.have_run = False
        self._sources = sources
        descriptor, self._log = tempfile.mkstemp(dir=os.environ["CI_EVAL_SCRATCH"])
        os.close(descriptor)
        self._taken = 0
        self._watch = Watch(OPENING)
        self._has_started = self._was_running = False
        self._install = f"{_REPORTER.format(log=self._log)}\n__builtins__[{probes.HOLDER!r}] = Reporter()"
        os.register_at_fork(after_in_child=lambda: exec(self._install, {}))

    def preamble(self, path: str) -> str:
        """Code for the top of a probed module. It does nothing in the recorded process."""
        install = f"if {probes.HOLDER!r} not in __builtins__: exec({self._install!r}, {{}})"
        return f"{install}\nsetattr({probes.HOLDER}, {_LOADED + path!r}, None)"

    def expect(self, probed: Collection[str], compile_probed: Callable[[str], CodeType]) -> None:
        """Call this before each process starts."""
        if not self.have_run:
            self.have_run = True
            loaded = {self._sources.find(space.get("__file__")) for space in loaded_modules().values()}
            for filename, path in self._sources.paths.items():
                self._watch.add(os.path.dirname(filename))
                if path in probed or path not in loaded:
                    with suppress(SyntaxError, ValueError, RecursionError, OSError):
                        _cache_bytecode(filename, compile_probed(path))
        if not self._has_started:
            self._watch.files()
        self._has_started = True

    def take(self) -> ChildReach:
        """What they did since the last call."""
        has_started, was_running = self._has_started, self._was_running
        self._has_started, self._was_running = False, _is_one_running()
        # One that serves several tests reports each probe only once.
        is_unknown = was_running or self._was_running
        if not has_started:
            return ChildReach(is_unknown=is_unknown)
        opened = self._watch.files()
        with open(self._log, "rb") as file:
            file.seek(self._taken)
            news = file.read()
        self._taken += len(news)
        names = set(news.decode(errors="surrogateescape").split("\0")[:-1])
        self.loaded |= {name.removeprefix(_LOADED) for name in names if name.startswith(_LOADED)}
        read = {path for filename in opened or () if (path := self._sources.find(filename))}
        return ChildReach(names, read, is_unknown or opened is None)


def _cache_bytecode(filename: str, code: CodeType) -> None:
    """The source gets a new time, so that any other cached copy of it is stale and has it opened."""
    status = os.stat(filename)
    moment = int(status.st_mtime) + 1
    os.utime(filename, (moment, moment))
    cached = importlib.util.cache_from_source(filename)
    os.makedirs(os.path.dirname(cached), exist_ok=True)
    with open(cached, "wb") as file:
        file.write(importlib.util.MAGIC_NUMBER + struct.pack("<III", 0, moment, status.st_size) + marshal.dumps(code))


def _is_one_running() -> bool:
    # multiprocessing's helper stays to the end, and runs none of the project's code.
    return any(
        status_fields(f"/proc/{pid}")[:1] not in ([], [b"Z"])
        and b"multiprocessing.resource_tracker" not in read_kernel_file(f"/proc/{pid}/cmdline")
        for pid in descendants()
    )
