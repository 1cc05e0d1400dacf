"""The init process's loop. It has one thread, so that it needs nothing new when a job has used up its processes.

In a container it is process 1, which no signal from inside can stop. It ends when its stdin does, and the container
with it, so a job never outlives the host's process.
"""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import files, processes, trees
from .command import RunningCommand
from .disk import DiskWatch
from .frames import Unpacker, pack

_CHUNK = 2**18
_LAST_READS = 16
_WATCH_SECONDS = 0.05


class JobInit:
    def __init__(self, limits: dict[str, Any], encode: Callable[[bytes], bytes]) -> None:
        self._limits, self._encode = limits, encode
        # In an image of the user's own, a command may write anywhere, and what it starts in the background stays.
        self._is_own_image = limits.get("is_own_image", False)
        self._disk = DiskWatch(["/"] if self._is_own_image else limits["folders"], limits["disk"])
        self._unread: set[int] = set()  # the pipes of ended commands, to which such processes may still write
        self._tasks: dict[int, RunningCommand] = {}
        self._requests = Unpacker()
        self._watched = 0.0
        self._own_oom_kills = 0

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._reply({"id": 0, "env": dict(os.environ)})
        end = time.monotonic() + self._limits["lifetime"]
        while time.monotonic() < end:
            outputs = {handle: task for task in self._tasks.values() for handle in task.outputs}
            inputs = {task.input: task for task in self._tasks.values() if task.unsent and task.input is not None}
            readable, writable, _ = select.select(
                [0, woken, *outputs, *self._unread], inputs, [], _WATCH_SECONDS if self._tasks else 5
            )
            for handle in writable:
                inputs[handle].feed()
            for handle in readable:
                if handle in outputs:
                    self._read(outputs[handle], handle)
                elif handle in self._unread and not os.read(handle, _CHUNK):
                    self._unread.remove(handle)
                    os.close(handle)
            if woken in readable:
                os.read(woken, _CHUNK)
                self._reap()
            if 0 in readable:
                if not (chunk := os.read(0, _CHUNK)):
                    return
                for request, body in self._requests.feed(chunk):
                    self._obey(request, body)
            if self._tasks and time.monotonic() - self._watched >= _WATCH_SECONDS:
                self._enforce_limits()

    def end_tasks(self, ending: str | None = None) -> None:
        for task in self._tasks.values():
            task.kill(ending)

    def _obey(self, request: dict[str, Any], body: bytes) -> None:
        number, operation = request["id"], request["op"]
        try:
            if operation == "put":
                files.put(request["entries"], body)
                self._reply({"id": number})
            elif operation == "get":
                data = files.get(request["path"], request["max_bytes"])
                self._reply({"id": number, "found": data is not None}, data or b"")
            elif operation in ("run", "spawn"):
                self._tasks[number] = RunningCommand(request, body, self._limits["disk"], self._oom_kills())
            elif (task := self._tasks.get(number)) and operation == "send":
                task.unsent += body
                task.feed()
            elif task:
                task.kill(request["ending"])
        except (OSError, ValueError) as error:
            self._reply({"id": number, "error": str(error)})

    def _read(self, task: RunningCommand, handle: int) -> bool:
        try:
            chunk = os.read(handle, _CHUNK)
        except BlockingIOError:
            return False
        if not chunk:
            os.close(handle)
            del task.outputs[handle]
        elif task.is_worker and task.outputs[handle] is task.stdout:
            self._reply({"id": task.id, "more": True}, chunk)
        else:
            task.outputs[handle].add(chunk)
            if task.is_followed:
                stream = 1 if task.outputs[handle] is task.stdout else 2
                self._reply({"id": task.id, "more": True, "stream": stream}, chunk)
        return bool(chunk)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if task := next((task for task in self._tasks.values() if task.pid == ended[0]), None):
                    del self._tasks[task.id]
                    self._finish(task, os.waitstatus_to_exitcode(ended[1]))

    def _finish(self, task: RunningCommand, status: int) -> None:
        seconds = time.monotonic() - task.started
        if not self._is_own_image or status < 0:
            with suppress(OSError):
                os.killpg(task.pid, signal.SIGKILL)
        if not self._is_own_image or task.ending == "out of disk":
            processes.kill_descendants(spare=[other.pid for other in self._tasks.values()])
        for handle in list(task.outputs):
            # One read empties a pipe, so the bound only matters if a process that stays keeps writing.
            for _ in range(_LAST_READS):
                if not self._read(task, handle):
                    break
        if self._is_own_image:
            self._unread.update(task.outputs)
            task.outputs = {}
        task.close()
        if task.ending == "out of disk" or self._disk.exceeded():
            task.ending = "out of disk"
            self._disk.make_room()
        # A worker may have outlived many children that ran out of memory, so only its own death counts.
        died = status == -signal.SIGKILL if task.is_worker else status != 0
        if not task.ending and died and self._oom_kills() > task.oom_kills_before:
            task.ending = "out of memory"
        result = {
            "id": task.id,
            "ending": task.ending or "exited",
            "status": None if task.ending else status,
            "seconds": seconds,
            "truncated": task.stdout.truncated or task.stderr.truncated,
            "stdout_bytes": len(task.stdout.data),
        }
        self._reply(result, bytes(task.stdout.data + task.stderr.data))

    def _enforce_limits(self) -> None:
        for task in self._tasks.values():
            if time.monotonic() >= task.deadline:
                task.kill("timed out")
        if self._disk.exceeded():
            self.end_tasks("out of disk")
        # These two limits are given only where no cgroup keeps them.
        if "processes" in self._limits and len(processes.descendants()) > self._limits["processes"]:
            self.end_tasks()
        elif "memory" in self._limits:
            self._limit_memory()
        self._watched = time.monotonic()

    def _limit_memory(self) -> None:
        sizes = {pid: processes.resident_bytes(pid) for pid in processes.descendants()}
        if sum(sizes.values()) > self._limits["memory"]:
            self._own_oom_kills += 1
            with suppress(OSError):
                os.kill(max(sizes, key=sizes.__getitem__), signal.SIGKILL)

    def _oom_kills(self) -> int:
        return self._own_oom_kills if "memory" in self._limits else processes.oom_kills()

    def _reply(self, header: dict[str, Any], body: bytes = b"") -> None:
        rest = memoryview(self._encode(pack(header, body)))
        while rest:
            rest = rest[os.write(1, rest) :]


def main() -> None:
    run(json.loads(sys.argv[1]))


def run(limits: dict[str, Any], encode: Callable[[bytes], bytes] = bytes) -> None:
    """`encode` is applied to all that goes to the host."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    processes.adopt_orphans()
    processes.allow_inspection(False)
    os.umask(0o022)
    os.chdir(limits["folders"][0])
    init = JobInit(limits, encode)
    try:
        with suppress(BrokenPipeError):
            init.serve()
    finally:
        if os.getpid() != 1:  # otherwise the kernel does all this
            init.end_tasks()
            processes.kill_descendants()
            if limits.get("remove"):
                trees.remove(limits["remove"])
