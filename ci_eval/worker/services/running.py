"""Starts servers on the job's loopback, each time with the data that set-up left.

Set-up has no workers, so this is also copied into the project as a script, and imports nothing of ours:

    services.py keep COMMAND...     runs it beside the servers, and keeps what it does to their data
    services.py serve COMMAND...    starts the servers, and becomes the command
"""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

HOST = "127.0.0.1"
VARIABLE = "CI_EVAL_SERVICES"  # JSON: the arguments of each `RunningService`
NOBODY = 65534  # whom servers run as in a job of root's, since they refuse to be root
_START_SECONDS = 120
_PORT_SECONDS = 500
_ONLY_BY_TCP = ("postgresql", "redis", "mongodb")  # as they are started here


class ServiceError(RuntimeError):
    """A server does not start."""


class ProjectServiceError(ServiceError):
    """It is one that may run the project's code, so an answer may be the cause."""


@dataclass
class RunningService:
    name: str
    kept: str  # the folder of the data that set-up left, from HOME
    usual_port: int  # 0 if it has none
    command: Sequence[str]
    ready: Sequence[str]
    populate: Sequence[str] = ()
    hosts: Sequence[str] = ()
    can_move: bool = True  # to another port, as the project learns its port from variables
    runs_project: bool = False
    port: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.data = Path(os.environ["CI_EVAL_SCRATCH"], "services", self.name)
        self.server: subprocess.Popen[bytes] | None = None
        self._log = self.data.with_name(f"{self.name}.log")
        self._copied: dict[str, tuple[int, ...]] = {}
        self._claim: socket.socket | None = None

    def start(self, *, keep: bool = False, waits: bool = True) -> None:
        """Whatever an earlier start left running must have been killed.

        With `keep`, it works on set-up's data itself. Unless it `waits` for its usual port, it takes a free one
        wherever jobs share a loopback, and keeps to that.
        """
        self.launch(keep=keep, waits=waits)
        self.wait_until_ready()

    def launch(self, *, keep: bool, waits: bool) -> None:
        self.release()
        self._log.parent.mkdir(exist_ok=True)
        if keep:
            self.data = Path.home() / self.kept
        else:
            self._put_data_back()
        if waits or not self.port:
            self.port = self._take_port(waits) if self.usual_port else 0
        with self._log.open("wb") as log:
            self.server = subprocess.Popen(
                self.command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def wait_until_ready(self) -> None:
        assert self.server
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if self.server.poll() is not None or time.monotonic() > deadline:
                said = " ".join(self._log.read_text(errors="replace").split())[-500:]
                ending = "it was never ready" if self.server.returncode is None else "it must stay in the foreground"
                error = ProjectServiceError if self.runs_project else ServiceError
                raise error(f"{self.name} did not start: {said or ending}")
            time.sleep(0.004)

    def add_accounts(self) -> None:
        if self.populate and subprocess.call(self.populate, env=self._env):
            raise ServiceError(f"{self.name} did not take its user")

    def shut_down(self) -> None:
        """So that its data is whole, and the next start has nothing to recover."""
        if self.server:
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(self.server.pid, signal.SIGTERM)
                self.server.wait(_START_SECONDS)

    def release(self) -> None:
        """Once it has been killed: lets another job have the port."""
        if self.server:
            self.server.poll()
        if self._claim:
            self._claim.close()
        self.server = self._claim = None

    @property
    def _env(self) -> dict[str, str]:
        return os.environ | {"SERVICE_DATA": str(self.data), "SERVICE_PORT": str(self.port)}

    def _is_ready(self) -> bool:
        if self.port and not _is_listening(self.port):
            return False
        with suppress(subprocess.TimeoutExpired):
            quiet = subprocess.DEVNULL
            return not self.ready or not subprocess.call(
                self.ready, env=self._env, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_START_SECONDS
            )
        return False

    def _take_port(self, waits: bool) -> int:
        # A container has a loopback of its own, unless it was given the host's network.
        if os.environ.get("CI_EVAL_CONTAINER") and not _is_listening(self.usual_port):
            return self.usual_port
        if not waits:
            return _free_port()
        # Jobs that share a loopback take turns. The UDP port of that number is their lock, which ends with its holder.
        self._claim, deadline = socket.socket(type=socket.SOCK_DGRAM), time.monotonic() + _PORT_SECONDS
        while time.monotonic() < deadline:
            try:
                self._claim.bind((HOST, self.usual_port))
            except PermissionError:
                break
            except OSError:
                time.sleep(0.02)
                continue
            if not _is_listening(self.usual_port):
                return self.usual_port
            break
        if self.can_move:
            return _free_port()
        raise ServiceError(
            f"{self.name} cannot have port {self.usual_port}, which is in use on this machine, where the project "
            "could reach another server; stop that one, or use --sandbox docker"
        )

    def _put_data_back(self) -> None:
        """Copies only what has changed. No program can set a file's ctime, so every change shows."""
        if self.data.is_symlink() or not self.data.is_dir():
            _remove(str(self.data))
            self.data.mkdir()
        self.data.chmod(0o700)
        found = dict(_walk(str(self.data)))
        for path in (path for path in reversed(found) if found[path] != self._copied.get(path)):
            _remove(f"{self.data}/{path}")
        kept = f"{Path.home()}/{self.kept}"
        for path in self._copied or [path for path, _ in _walk(kept)]:
            if path not in found or found[path] != self._copied.get(path) or not os.path.lexists(f"{self.data}/{path}"):
                self._copied[path] = _copy(f"{kept}/{path}", f"{self.data}/{path}")


class Services:
    """Those of this job's recipe; most have none."""

    def __init__(self) -> None:
        self._all = [RunningService(**each) for each in json.loads(os.environ.get(VARIABLE, "[]"))]
        self._variables = dict(os.environ)
        self._redirected: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._all)

    @property
    def pids(self) -> list[int]:
        return [each.server.pid for each in self._all if each.server]

    @property
    def run_project(self) -> bool:
        """Whether any may run the project's code, and so an answer's."""
        return any(each.runs_project for each in self._all)

    def start(self, *, keep: bool = False, waits: bool = True, is_built: bool = True) -> None:
        """Those not started since `release`, as `RunningService.start` does. Raises `ServiceError`.

        Those that may run the project wait until it `is_built`. This process's variables then say where they all are.
        """
        stopped = [each for each in self._all if not each.server]
        # By port, so that no two jobs wait for each other.
        databases = sorted((each for each in stopped if not each.runs_project), key=lambda each: each.usual_port)
        for group in (databases, *([each] for each in stopped if each.runs_project and is_built)):
            for each in group:
                each.launch(keep=keep, waits=waits)
            if any(each.port != each.usual_port or not os.environ.get("CI_EVAL_CONTAINER") for each in group):
                self._redirect_variables()
            for each in group:
                each.wait_until_ready()
                if keep:
                    each.add_accounts()

    def watch_use(self) -> Callable[[], bool]:
        """Gives a function that tells whether anything may have reached one of them since now."""
        if not self._all:
            return lambda: False
        before = _connections_made() if all(each.name in _ONLY_BY_TCP for each in self._all) else None
        return lambda: before is None or _connections_made() != before

    def release(self) -> None:
        """Call this once their processes have been killed."""
        for each in self._all:
            each.release()

    def shut_down(self) -> None:
        for each in reversed(self._all):
            each.shut_down()

    def _redirect_variables(self) -> None:
        """Outside a container no name can be given to the loopback, and a server may have had to move."""
        for name, original in self._variables.items():
            value = original
            for each in (each for each in self._all if each.port and name != VARIABLE):
                hosts = "|".join(map(re.escape, (*each.hosts, "localhost", HOST)))
                value = re.sub(rf"(?<![\w.-])({hosts}):{each.usual_port}\b", f"{HOST}:{each.port}", value)
                for host in each.hosts:
                    value = re.sub(rf"(@|//){re.escape(host)}(?=[/?]|$)", rf"\g<1>{HOST}:{each.port}", value)
                if value in each.hosts and re.search("HOST|SERVER|ADDR", name):
                    value = HOST
                if value == str(each.usual_port) and "PORT" in name:
                    value = str(each.port)
            if value != original or name in self._redirected:
                os.environ[name] = value
                self._redirected.add(name)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((HOST, port))


def _connections_made() -> int | None:
    """By every process that shares this network. None if the kernel does not count them."""
    with suppress(OSError, ValueError):
        lines = Path("/proc/net/snmp").read_text().splitlines()
        names, values = (line.split() for line in lines if line.startswith("Tcp:"))
        return int(values[names.index("ActiveOpens")]) or None  # each server was connected to when it started
    return None


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _walk(top: str, inner: str = "") -> Iterator[tuple[str, tuple[int, ...]]]:
    """Parents first, and links are not followed."""
    with os.scandir(f"{top}/{inner}") as listing:
        entries = list(listing)
    for entry in entries:
        status = entry.stat(follow_symlinks=False)
        yield inner + entry.name, _stamp(status)
        if stat.S_ISDIR(status.st_mode):
            if status.st_mode & 0o700 != 0o700:
                os.chmod(entry.path, 0o700)
            yield from _walk(top, f"{inner}{entry.name}/")


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _copy(source: str, target: str) -> tuple[int, ...]:
    mode = os.lstat(source).st_mode
    if stat.S_ISDIR(mode):
        os.mkdir(target, stat.S_IMODE(mode))
    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        shutil.copy2(source, target, follow_symlinks=False)
    else:  # a socket or a pipe, whose other end is gone
        return ()
    if not os.getuid():
        os.lchown(target, NOBODY, NOBODY)
    return _stamp(os.lstat(target))


def main(mode: str, *command: str) -> None:
    services = Services()
    try:
        if mode == "serve":
            with suppress(ProjectServiceError):  # the fault that an agent is to fix may be the cause
                services.start(waits=False)
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and so by what it becomes
                signal.signal(ignored, signal.SIG_DFL)
            os.execvp(command[0], command)
        services.start(keep=True)
        sys.exit(subprocess.call(command))
    except (ServiceError, OSError) as error:
        sys.exit(str(error))
    finally:
        services.shut_down()


if __name__ == "__main__":
    main(*sys.argv[1:])
