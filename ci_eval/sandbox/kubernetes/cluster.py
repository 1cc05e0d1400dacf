"""A run's place in the cluster: creates its pods, waits while there is no room, and removes them all at the end."""

from __future__ import annotations

import re
import resource
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import ClusterShare
from ci_eval.sandbox.common import Jobs
from ci_eval.sandbox.containers import RUN_LABEL
from ci_eval.sandbox.kubernetes import specs
from ci_eval.sandbox.kubernetes.api import Api, Json, Refused
from ci_eval.sandbox.kubernetes.owner import PodOwner
from ci_eval.sandbox.kubernetes.pod import Pod
from ci_eval.sandbox.kubernetes.specs import PodPlan
from ci_eval.sandbox.kubernetes.watch import PodStatus, PodWatch

# How long a pod waits, while the run has no other that could make room.
WAIT_SECONDS = 1800
# Managed clusters add these to every pod: the API's address, a proxy and the time zone.
_HARMLESS_VARIABLE = re.compile(r"KUBERNETES_(SERVICE|PORT)\w*|(?i:(https?|no)_proxy)|TZ")
_LOOK_SECONDS, _NEW_WAIT_SECONDS = 0.5, 60
_NO_ROOM_YET = re.compile(r"exceeded quota|status unknown for quota|serviceaccount \"default\" not found")
_FIXES = {
    "must specify.*cpu": "set `sandbox.cpus`",
    "host namespaces|hostNetwork": "remove `sandbox.setup_network` and CI_EVAL_SETUP_NETWORK",
    "runAsNonRoot|runAsUser|capabilities": "this pod needs root, so give an `image` that has Python and every system "
    "package, or label the namespace `pod-security.kubernetes.io/enforce=baseline`",
    "RuntimeClass": "check `sandbox.runtime_class`",
    "namespaces .* not found": "create the namespace, or name another in `sandbox.namespace`",
}


class Cluster:
    """Safe to share between threads."""

    def __init__(
        self, api: Api, options: SandboxOptions, labels: Mapping[str, str], network: str, share: ClusterShare
    ) -> None:
        """`network` is that of set-up."""
        self.api, self.labels = api, labels
        self.node_labels: dict[str, str] = {}  # that every later pod's node must have
        self._options, self._has_host_network, self._share = options, network == "host", share
        self._pods = Jobs()
        self._opening, self._asking_again = threading.Lock(), threading.Lock()
        self._owner: PodOwner | None = None
        self._watch: PodWatch | None = None
        self._progressed = self._looked = time.monotonic()
        self._freed = threading.Event()
        # Each pod has a connection, and the usual limit is 1,024 files.
        with suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))

    def why_refused(self, plan: PodPlan) -> str:
        """Empty if the namespace would admit it, now or once there is room."""
        try:
            self.api.request("POST", "pods", self._manifest(plan, _new_name(), None), dryRun="All")
        except Refused as refusal:
            return "" if _NO_ROOM_YET.search(refusal.words) else refusal.words
        return ""

    def refusal(self, words: str) -> SandboxError:
        fix = "; ".join(fix for sign, fix in _FIXES.items() if re.search(sign, words)) or "see `ci-eval doctor`"
        return SandboxError(f"the namespace {self.api.namespace} refused a pod: {words:.600}; {fix}")

    def create(self, plan: PodPlan) -> Pod:
        return self._pods.track(lambda: self._create(plan))

    @contextmanager
    def running(self, plan: PodPlan) -> Iterator[Pod]:
        """For a pod with no loader, in which commands are executed."""
        with closing(self.create(plan)) as pod:
            pod.attach()
            yield pod

    def close(self) -> None:
        self.api.is_ending.set()
        self._pods.close()
        for each in (self._owner, self._watch, self.api):
            if each:
                each.close()

    def _create(self, plan: PodPlan) -> Pod:
        with self._opening:
            self._watch = self._watch or PodWatch(self.api, f"{RUN_LABEL}={self.labels[RUN_LABEL]}")
            self._owner = self._owner or PodOwner(self.api, self.labels, self._spec(PodPlan(image=plan.image)))
        name = _new_name()
        status = self._watch.pods[name] = PodStatus()
        pod = Pod(self.api, name, status, self._wait, self._forget)
        try:
            made = self._submit_when_there_is_room(plan, name)
            status.created_at = time.monotonic()
            _refuse_additions(made["spec"], self.api.namespace)
        except BaseException:
            pod.close()
            raise
        return pod

    def _submit_when_there_is_room(self, plan: PodPlan, name: str) -> Json:
        made = None if self._asking_again.locked() else self._submit(plan, name)
        if made:
            return made
        with self._asking_again:  # one thread asks, however many wait
            while not (made := self._submit(plan, name)):
                self._freed.wait(1)
                self._freed.clear()
        return made

    def _submit(self, plan: PodPlan, name: str) -> Json | None:
        self._pods.check_open()
        assert self._owner
        try:
            return self.api.request("POST", "pods", self._manifest(plan, name, self._owner.reference))
        except Refused as refusal:
            if refusal.reason == "AlreadyExists":  # only its answer was lost
                return self.api.request("GET", f"pods/{name}")
            if not _NO_ROOM_YET.search(refusal.words):
                raise self.refusal(refusal.words) from refusal
            self._wait(f"the namespace has no room: {refusal.words.partition('forbidden: ')[2]}")
        return None

    def _wait(self, cause: str) -> None:
        assert self._watch
        self.api.tell(f"Waiting for the cluster, as {cause:.400}", cause.partition(":")[0])
        if (idle := time.monotonic() - self._looked) > _LOOK_SECONDS:
            self._looked = time.monotonic()
            self._share.on_full()
            phases = (each.latest.get("phase") for each in self._watch.pods.copy().values())
            if idle > _NEW_WAIT_SECONDS or "Running" in phases:
                self._progressed = time.monotonic()
        if time.monotonic() - self._progressed > WAIT_SECONDS:
            raise SandboxError(
                f"no pod could start for {WAIT_SECONDS / 60:g} minutes, as {cause:.400}; make room in the cluster, or "
                "check `memory`, `cpus`, `node_selector` and `tolerations` under `sandbox`"
            )

    def _forget(self, pod: Pod) -> None:
        assert self._watch
        self._pods.forget(pod)
        self._watch.pods.pop(pod.name, None)
        self._freed.set()

    def _spec(self, plan: PodPlan) -> Json:
        return specs.pod_spec(plan, self._options, self.node_labels, self._has_host_network)

    def _manifest(self, plan: PodPlan, name: str, owner: Json | None) -> Json:
        return {"metadata": specs.metadata(plan, name, self.labels, owner), "spec": self._spec(plan)}


def _new_name() -> str:
    return f"ci-eval-{secrets.token_hex(8)}"


def _refuse_additions(spec: Json, namespace: str) -> None:
    """A webhook may add a cloud identity's token, a secret or a proxy."""
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    added = [f"the container {each['name']}" for each in containers if each["name"] not in (specs.MAIN, specs.LOADER)]
    added += [f"the volume {each['name']}" for each in spec.get("volumes", ()) if each["name"] != specs.VOLUME]
    added += ["variables from a secret or a ConfigMap" for each in containers if each.get("envFrom")]
    variables = (variable for each in containers for variable in each.get("env", ()))
    added += [f"the variable {each['name']}" for each in variables if not _is_harmless(each)]
    if added:
        raise SandboxError(
            f"the cluster added {added[0]} to a pod, where untrusted code could use it; turn that injection off for "
            f"the namespace {namespace}, or name another in `sandbox.namespace`"
        )


def _is_harmless(variable: Json) -> bool:
    is_plain = "valueFrom" not in variable and "@" not in variable.get("value", "")
    return is_plain and bool(_HARMLESS_VARIABLE.fullmatch(variable["name"]))
