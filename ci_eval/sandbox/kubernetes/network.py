"""Chooses how a job's network is closed, and has each job prove that it is.

Taking the pod's links down closes everything, the node and the cluster's DNS included, so it is done wherever the
namespace allows. Elsewhere NetworkPolicies must do it, and a cluster may accept those without enforcing them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import JobLost
from ci_eval.sandbox.kubernetes.api import Json
from ci_eval.sandbox.kubernetes.cluster import Cluster
from ci_eval.sandbox.kubernetes.pod import Pod
from ci_eval.sandbox.kubernetes.specs import Loader, PodPlan, Reach, inline, metadata

# How long a new pod's policies may take to apply.
POLICY_SECONDS = 15.0
_APPLY = "apply the NetworkPolicies that `ci-eval init --sandbox kubernetes` writes"


class JobNetwork:
    def __init__(self, cluster: Cluster, image: str) -> None:
        """`image` has Python, and is the base's choice."""
        self._cluster, self._image = cluster, image
        self._lock = threading.Lock()
        self._probe: _Probe | None = None
        self._fault = ""
        self.why_links_stay_up = cluster.why_refused(PodPlan(image=image, loader=Loader(image, True)))
        if self.why_links_stay_up and (words := cluster.why_refused(PodPlan(image=image))):
            raise cluster.refusal(words)

    def loader(self, reach: Reach) -> Loader:
        return Loader(self._image, reach is Reach.NONE and not self.why_links_stay_up)

    def probe(self) -> _Probe | None:
        """The pod that a job must fail to reach. None where a job shows instead that it has no link."""
        with self._lock:
            if self._fault:
                raise SandboxError(self._fault)
            if self.why_links_stay_up and not (self._probe and self._probe.listens()):
                self._check_policies()
                self._probe = _Probe(self._cluster, self._image, self._stop)
            return self._probe

    def found_open(self) -> SandboxError:
        if not self.why_links_stay_up:
            return self._stop("a link came up again after it was taken down", "check the cluster's network plug-in")
        return self._stop(
            "it reached another pod, so the cluster does not enforce NetworkPolicies", "turn their enforcement on"
        )

    def _stop(self, cause: str, fix: str) -> SandboxError:
        other_way = self.why_links_stay_up and (
            f", or let an init container with NET_ADMIN take the pod's links down, as the namespace label "
            f"`pod-security.kubernetes.io/enforce=privileged` does. That was refused: {self.why_links_stay_up:.300}"
        )
        self._fault = f"a job's network cannot be closed, so no code was run in it: {cause}; {fix}{other_way}"
        return SandboxError(self._fault)

    def _check_policies(self) -> None:
        """Policies add up, so another one can open the internet while our probe stays out of reach."""
        labels = metadata(PodPlan(image=self._image), "", self._cluster.labels, None)["labels"]
        policies = self._cluster.api.request("GET", "networkpolicies")["items"]
        ours = {
            each["metadata"]["name"]: each["spec"].get("egress")
            for each in policies
            if "Egress" in each["spec"]["policyTypes"] and selects(each["spec"].get("podSelector", {}), labels)
        }
        if not ours:
            raise self._stop(f"no NetworkPolicy in the namespace {self._cluster.api.namespace} closes it", _APPLY)
        for name in (name for name, rules in ours.items() if rules):
            raise self._stop(
                f"the NetworkPolicy {name} lets it send traffic", "have that policy leave out pods labelled `ci-eval`"
            )


class _Probe:
    """A pod that listens, and that another pod has been seen to reach: a test that cannot fail would prove nothing."""

    def __init__(self, cluster: Cluster, image: str, stop: Callable[[str, str], SandboxError]) -> None:
        self._asking = threading.Lock()
        self._pod: Pod = cluster.create(PodPlan(image=image, reach=Reach.PROBE, command=inline("listen()", "network")))
        try:
            self._stream = self._pod.attach()
            self._echoes = self._stream.read()
            self.address = self._pod.address
            with cluster.running(PodPlan(image=image, reach=Reach.PROBE)) as control:
                call = f"print(comes_to(True, {self.address!r}, {POLICY_SECONDS}))"
                is_reached = b"".join(control.execute(inline(call, "network"))).strip() == b"True"
            self.confirm()
            if not is_reached:
                raise stop("even a pod that should reach our probe pod cannot, so a job's failure is no proof", _APPLY)
        except BaseException:
            self._pod.close()
            raise

    def listens(self) -> bool:
        with self._asking, suppress(OSError):
            self._stream.write(b"?")
            if next(self._echoes, None):
                return True
        self._pod.close()
        return False

    def confirm(self) -> None:
        """After a job has failed to reach it."""
        if not self.listens():
            raise JobLost("the probe pod was lost")


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(rule: Json) -> bool:
        is_met = labels.get(rule["key"]) in rule["values"] if rule.get("values") else rule["key"] in labels
        return is_met == (rule["operator"] in ("In", "Exists"))

    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return bool(has_labels) and all(map(holds, selector.get("matchExpressions", ())))
