"""Follows all the pods of a run with one watch, so that waiting for many costs the API no more than for one."""

from __future__ import annotations

import math
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ci_eval.errors import SandboxError
from ci_eval.sandbox.kubernetes.api import Api, Json

if TYPE_CHECKING:
    from urllib3 import HTTPResponse


class PodStatus:
    def __init__(self) -> None:
        self.latest: Json = {}
        self.is_deleted = False
        self.created_at = math.inf  # a list that began before then may lack it
        self.changed = threading.Condition()

    def update(self, pod: Json | None, is_deleted: bool) -> None:
        with self.changed:
            self.latest = pod["status"] if pod else self.latest
            self.is_deleted = is_deleted or bool(pod and pod["metadata"].get("deletionTimestamp"))
            self.changed.notify_all()


class PodWatch:
    def __init__(self, api: Api, selector: str) -> None:
        self.pods: dict[str, PodStatus] = {}  # each is added before it is created
        self._api, self._selector = api, selector
        self._response: HTTPResponse | None = None
        self._thread = threading.Thread(target=self._follow, name="ci-eval-pod-watch", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Once the API `is_ending`."""
        with suppress(OSError, ValueError, RuntimeError):
            if self._response:
                self._response.shutdown()
        self._thread.join(1)

    def _follow(self) -> None:
        while not self._api.is_ending.is_set():
            with suppress(SandboxError):
                version = self._list()
                for event in self._api.watch(
                    "pods", self._opened, labelSelector=self._selector, resourceVersion=version
                ):
                    if event["type"] == "ERROR":
                        break
                    if status := self.pods.get(event["object"]["metadata"]["name"]):
                        status.update(event["object"], event["type"] == "DELETED")
            self._api.is_ending.wait(0.2)

    def _opened(self, response: HTTPResponse) -> None:
        self._response = response
        if self._api.is_ending.is_set():
            response.shutdown()

    def _list(self) -> str:
        began = time.monotonic()
        listing = self._api.request("GET", "pods", labelSelector=self._selector)
        found = {pod["metadata"]["name"]: pod for pod in listing["items"]}
        for name, status in self.pods.copy().items():
            if name in found or status.created_at < began:
                status.update(found.get(name), name not in found)
        return str(listing["metadata"]["resourceVersion"])
