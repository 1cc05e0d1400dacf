"""Has the cluster remove a run's pods when the run dies.

A pod that has ended stays listed, and a pending one would still start. So each belongs to a batch Job that runs no pod
itself, and whose deadline the run keeps moving. Once that passes, the cluster deletes the Job and all that it owns.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from ci_eval.errors import SandboxError
from ci_eval.sandbox.kubernetes.api import Api, Json, Refused

RENEW_SECONDS = 8
LEASE_SECONDS = 40


class PodOwner:
    def __init__(self, api: Api, labels: Mapping[str, str], pod_spec: Json) -> None:
        """A Job must name a pod, and `pod_spec` is one that the namespace would admit."""
        self._api, self._labels, self._pod_spec = api, labels, pod_spec
        self._create()
        threading.Thread(target=self._keep, name="ci-eval-pod-owner", daemon=True).start()

    def close(self) -> None:
        with suppress(SandboxError):
            self._api.delete(f"jobs/{self.reference['name']}")

    def _create(self) -> None:
        name, self._created = f"ci-eval-{secrets.token_hex(8)}", time.monotonic()
        spec = {"parallelism": 0, "completions": 1, "ttlSecondsAfterFinished": 0, "template": {"spec": self._pod_spec}}
        metadata = {"name": name, "labels": self._labels}
        job = {"metadata": metadata, "spec": spec | {"activeDeadlineSeconds": LEASE_SECONDS}}
        try:
            made = self._api.request("POST", "jobs", job)
        except Refused as refusal:
            if refusal.reason != "AlreadyExists":  # else only its answer was lost
                raise
            made = self._api.request("PATCH", f"jobs/{name}", {})
        self.reference = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": made["metadata"]["uid"]}

    def _keep(self) -> None:
        while not self._api.is_ending.wait(RENEW_SECONDS):
            with suppress(SandboxError):
                if not self._renew() and not self._api.is_ending.is_set():
                    self._create()

    def _renew(self) -> bool:
        """False if it has expired, as in a long outage, or was deleted."""
        deadline = int(time.monotonic() - self._created) + LEASE_SECONDS
        try:
            job = self._api.request(
                "PATCH", f"jobs/{self.reference['name']}", {"spec": {"activeDeadlineSeconds": deadline}}
            )
        except Refused as refusal:
            return refusal.status != 404
        return not any(each["type"].startswith("Fail") for each in job["status"].get("conditions", ()))
