"""One pod: waits for its containers, opens streams to them, and says why it ended."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import JobLost, JobOutOfMemory
from ci_eval.sandbox.kubernetes.api import Api, Json, Refused
from ci_eval.sandbox.kubernetes.specs import MAIN
from ci_eval.sandbox.kubernetes.stream import Stream
from ci_eval.sandbox.kubernetes.watch import PodStatus
from ci_eval.sandbox.pulling import is_rate_limit
from ci_eval.worker.pod.loader import CUT_SHORT

_STARTING = ("ContainerCreating", "PodInitializing")
_PULL_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
# What the kubelet tries again by itself. A container that waits for any other reason will never start.
_PASSING_FAULTS = ("CreateContainerError", "RegistryUnavailable", "ContainerStatusUnknown")
_KILLED, _ENDED_FROM_OUTSIDE = 137, (0, CUT_SHORT, 137, 143, 255)
_QUIET_SECONDS = 15
_IS_SLOW = "a pod is slow to start: its node may be pulling an image"
# The cluster learns why a container ended a moment after its stream does.
_STATUS_SECONDS = 4


class PullFailed(SandboxError):
    pass


class ContainerFailed(SandboxError):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class CommandFailed(SandboxError):
    pass


class Pod:
    def __init__(
        self, api: Api, name: str, status: PodStatus, waiting: Callable[[str], None], on_close: Callable[[Pod], None]
    ) -> None:
        """`waiting` is told why, each second while the pod cannot start. It raises when that has gone on too long."""
        self.name = name
        self.is_closed = False
        self._api, self._status, self._waiting, self._on_close = api, status, waiting, on_close
        self._streams: list[Stream] = []
        self._is_rate_limited = False

    @property
    def address(self) -> str:
        return str(self._status.latest["podIP"])

    @property
    def image_id(self) -> str:
        return str(self._container(MAIN)["imageID"])

    def attach(self, container: str = MAIN) -> Stream:
        """Once it runs. The container ends when this stream does."""
        began = time.monotonic()
        while True:
            with self._status.changed:
                if self._status.changed.wait_for(lambda: self._is_running(container), 1):
                    break
            if cause := self._obstacle() or (_IS_SLOW if time.monotonic() - began > _QUIET_SECONDS else ""):
                self._waiting(cause)
        return self._open("attach", container, [])

    def execute(self, command: Sequence[str], stdin: bytes = b"") -> Iterator[bytes]:
        """Its stdout, which is in no log. Its stdin stays open. Raises `CommandFailed` or `JobLost` at the end."""
        stream = self._exec(command)
        with closing(stream):
            with suppress(OSError):
                stream.write(stdin)
            yield from stream.read()
        if stream.has_succeeded:
            return
        # A command also fails when its pod is killed.
        if stream.has_succeeded is None or not self._is_alive():
            raise self.loss()
        raise CommandFailed(stream.errors.decode(errors="replace").strip())

    def run_script(self, script: str) -> Iterator[bytes]:
        """On stdin, since the cluster's audit log keeps a command's words."""
        data = script.encode()
        return self.execute(["sh", "-c", f'eval "$(head -c {len(data)})" </dev/null'], data)

    def loss(self, container: str = MAIN) -> SandboxError:
        """The error for a stream that has ended."""
        with self._status.changed:
            self._status.changed.wait_for(lambda: self._has_ended(container), _STATUS_SECONDS)
        return self._ending(container)

    def close(self) -> None:
        was_closed, self.is_closed = self.is_closed, True
        with self._status.changed:
            self._status.changed.notify_all()
        for stream in self._streams:
            stream.close()
        if not was_closed:
            with suppress(SandboxError):  # it then goes with its owner
                self._api.delete(f"pods/{self.name}")
            self._on_close(self)

    def _exec(self, command: Sequence[str]) -> Stream:
        return self._open("exec", MAIN, [("command", word) for word in command])

    def _is_alive(self) -> bool:
        with closing(self._exec(["sh", "-c", ":"])) as stream:
            return not any(stream.read()) and bool(stream.has_succeeded)

    def _open(self, action: str, container: str, query: list[tuple[str, str]]) -> Stream:
        def check() -> None:
            if self._has_ended(container):
                raise self._ending(container)

        query = [*query, ("container", container), *((name, "true") for name in ("stdin", "stdout", "stderr"))]
        try:
            self._streams.append(stream := self._api.open_stream(f"pods/{self.name}/{action}", query, check))
        except Refused as refusal:
            if refusal.status in (400, 404):
                raise self.loss(container) from refusal
            raise
        if self.is_closed:
            stream.close()
        return stream

    def _containers(self) -> list[Json]:
        status = self._status.latest
        return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]

    def _container(self, name: str) -> Json:
        return next((each for each in self._containers() if each["name"] == name), {"state": {}})

    def _has_ended(self, container: str) -> bool:
        is_over = self._status.is_deleted or self._status.latest.get("phase") in ("Failed", "Succeeded")
        return self.is_closed or is_over or "terminated" in self._container(container)["state"]

    def _ending(self, container: str) -> SandboxError:
        if self.is_closed:
            return SandboxError("the job was closed, as the run is ending")
        status = self._status.latest
        if self._status.is_deleted or status.get("reason"):
            cause = f"{status['reason']}: {status.get('message', '')}" if status.get("reason") else "it was deleted"
            return JobLost(f"the pod {self.name} was lost ({cause})")
        ended = {each["name"]: each["state"].get("terminated") for each in self._containers()}
        name, how = next(((name, how) for name, how in ended.items() if how and how["exitCode"]), (container, None))
        if how and name == MAIN and how["exitCode"] == _KILLED and how.get("reason") == "OOMKilled":
            return JobOutOfMemory(f"the pod {self.name} ran out of memory; raise `sandbox.memory`")
        if how and how["exitCode"] not in _ENDED_FROM_OUTSIDE:
            words = "".join(filter(str.isprintable, how.get("message", "").replace("\n", " ")))[-500:]
            return ContainerFailed(
                f"the container `{name}` of the pod {self.name} exited with status {how['exitCode']}: {words}",
                how["exitCode"],
            )
        return JobLost(f"the pod {self.name} was lost (it was killed, or its stream was dropped)")

    def _is_running(self, container: str) -> bool:
        """Raises if it never will."""
        if self._has_ended(container):
            raise self._ending(container)
        self._obstacle()
        return "running" in self._container(container)["state"]

    def _obstacle(self) -> str:
        for each in self._containers():
            if (waiting := each["state"].get("waiting")) and waiting.get("reason") not in _STARTING:
                return self._fault(each["image"], waiting.get("reason", ""), waiting.get("message", ""))
        for condition in self._status.latest.get("conditions", ()):
            if condition["type"] == "PodScheduled" and condition["status"] == "False":
                return f"no node can take a pod yet: {condition.get('message', condition.get('reason'))}"
        return ""

    def _fault(self, image: str, reason: str, message: str) -> str:
        self._is_rate_limited |= is_rate_limit(message)
        if reason in _PASSING_FAULTS or (reason in _PULL_FAULTS and self._is_rate_limited):
            return f"a pod of {image} cannot start yet: {reason}: {message:.300}"
        if reason in _PULL_FAULTS:
            raise PullFailed(
                f"the cluster could not pull the image {image}: {message or reason:.500}; check its name, give "
                "`sandbox.pull_secrets` for a private registry, or name another in `sandbox.image`"
            )
        raise SandboxError(f"a pod of {image} cannot start: {reason}: {message:.500}")
