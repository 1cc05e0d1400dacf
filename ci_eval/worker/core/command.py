"""One command or worker, with its pipes."""

from __future__ import annotations

import grp
import os
import pwd
import resource
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from .processes import adopt_orphans, allow_inspection

CANNOT_EXECUTE = 127


class Tail:
    """The last bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self.data = bytearray()
        self.truncated = False
        self._limit = limit

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > self._limit:
            del self.data[: len(self.data) - self._limit]
            self.truncated = True


class RunningCommand:
    def __init__(self, request: dict[str, Any], stdin: bytes, max_file_bytes: int, oom_kills: int) -> None:
        self.id: int = request["id"]
        # A worker's stdin stays open, and its stdout is relayed as it comes.
        self.is_worker: bool = request["op"] == "spawn"
        self.is_followed: bool = request.get("is_followed", False)  # all its output is relayed, and also kept
        self.unsent = bytearray(stdin)
        self.started = time.monotonic()
        self.deadline: float = self.started + request["timeout"]
        self.ending: str | None = None
        self.oom_kills_before = oom_kills
        self.stdout, self.stderr = Tail(request["max_output"]), Tail(request["max_output"])
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self.input: int | None = our_in
        self.outputs = {our_out: self.stdout, our_err: self.stderr}
        try:
            self.pid = os.fork()
            if not self.pid:
                _become(request["command"], request["env"], (their_in, their_out, their_err), max_file_bytes)
        except OSError:
            self.close()
            raise
        finally:
            for handle in (their_in, their_out, their_err):
                os.close(handle)
        for handle in (our_in, our_out, our_err):
            os.set_blocking(handle, False)
        self.feed()

    def feed(self) -> None:
        if self.input is None:
            self.unsent.clear()
            return
        try:
            del self.unsent[: os.write(self.input, self.unsent)]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self.unsent.clear()
        if not self.unsent and not self.is_worker:
            os.close(self.input)
            self.input = None

    def kill(self, ending: str | None) -> None:
        self.ending = self.ending or ending
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(self.pid, signal.SIGKILL)

    def close(self) -> None:
        for handle in (self.input, *self.outputs):
            if handle is not None:
                os.close(handle)
        self.input, self.outputs = None, {}


def _become(command: list[str], env: dict[str, str], streams: tuple[int, int, int], max_file_bytes: int) -> None:
    try:
        signal.set_wakeup_fd(-1)
        for number, handle in enumerate(streams):
            os.dup2(handle, number)
        os.setsid()
        adopt_orphans()
        for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, max_file_bytes)):
            with suppress(ValueError):  # it is lower already
                resource.setrlimit(limit, (value, value))
        os.chdir(env["CI_EVAL_ROOT"])
        _offer_to_oom_killer()
        if "CI_EVAL_IMAGE_USER" in env:
            env = _switch_user(env)
        execute(command, env)
    finally:
        os._exit(CANNOT_EXECUTE)


def _switch_user(env: dict[str, str]) -> dict[str, str]:
    """To a user as Docker takes one: a name or a number, and perhaps a group. Gives the variables with its home."""
    user, _, group = (env.get("CI_EVAL_USER") or env["CI_EVAL_IMAGE_USER"]).partition(":")
    entry = next((each for each in pwd.getpwall() if user in (each.pw_name, str(each.pw_uid))), None)
    try:
        uid = entry.pw_uid if entry else int(user)
        gid = int(group) if group.isdigit() else grp.getgrnam(group).gr_gid if group else entry.pw_gid if entry else 0
    except (ValueError, KeyError):
        os.write(2, f"the image has no user {user}{':' * bool(group)}{group}\n".encode(errors="replace"))
        raise
    os.setgroups(os.getgrouplist(entry.pw_name, gid) if entry and not group else [gid])
    os.setgid(gid)
    os.setuid(uid)
    jobs_home = os.path.join(os.path.dirname(env["CI_EVAL_SCRATCH"]), "home")
    home = entry.pw_dir if entry and os.access(entry.pw_dir, os.W_OK) else jobs_home
    return env | {name: env[name].replace(jobs_home, home) for name in ("HOME", "CARGO_HOME")}


def execute(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """In a fork: become the program, or say why not and end as a shell would."""
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), env)
    except (OSError, ValueError) as error:
        os.write(2, f"cannot run {command[0]}: {getattr(error, 'strerror', error)}\n".encode(errors="replace"))
    os._exit(CANNOT_EXECUTE)


def _offer_to_oom_killer() -> None:
    """So that the init process outlives a memory hog, and can report it."""
    allow_inspection(True)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")
