"""What we ask the cluster for. Every pod has limits, no account token, no service variables and the least rights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from importlib import resources

from ci_eval.config.schema import SandboxOptions
from ci_eval.sandbox.containers import LAYOUT, ROOTS_CAPABILITIES, USER_ID
from ci_eval.sandbox.kubernetes.api import Json

NETWORK_LABEL = "ci-eval.network"
MAIN, LOADER = "job", "loader"
VOLUME = "job"
# Folders of the volume.
SET_UP, TOOLS, LIBRARY = "set-up/", "tools/", "lib/"
_VOLUME_PATH = "/volume"
_SMALL_BYTES = 128 * 2**20
# Without `sandbox.cpus`. A job's memory is what decides how many fit on a node, and it may use any idle core.
_LEAST_CORES = 0.04
# Sidecars of a service mesh would give a job a way out.
_NO_SIDECARS = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}


class Reach(StrEnum):
    """A pod's label, by which NetworkPolicies select it."""

    NONE = "none"
    PROBE = "probe"
    SET_UP = "set-up"


@dataclass(frozen=True)
class Loader:
    image: str  # the base's choice, never the change's: it may hold NET_ADMIN, and runs while the network is open
    takes_links_down: bool


@dataclass(frozen=True, kw_only=True)
class PodPlan:
    image: str
    command: Sequence[str] = ("sh", "-c", "read line")  # by default it waits, for commands to be run beside it
    reach: Reach = Reach.NONE
    user: int | None = USER_ID  # None is the image's own
    memory: int = _SMALL_BYTES
    loader: Loader | None = None
    mounts: Mapping[str, str] = field(default_factory=dict)  # paths in the job, each to one in the volume
    hosts: Sequence[str] = ()


def inline(call: str, *modules: str) -> list[str]:
    """A command that runs modules of worker/pod from their text, and then the call."""
    sources = (resources.files("ci_eval.worker.pod").joinpath(f"{name}.py").read_text() for name in modules)
    return ["python3", "-I", "-S", "-c", "import sys\nfor code in sys.argv[1:]: exec(code)", *sources, call]


def metadata(plan: PodPlan, name: str, labels: Mapping[str, str], owner: Json | None) -> Json:
    return {
        "name": name,
        "labels": {**labels, **_NO_SIDECARS, NETWORK_LABEL: plan.reach},
        "annotations": _NO_SIDECARS | {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
        "ownerReferences": [owner] if owner else [],
    }


def pod_spec(plan: PodPlan, options: SandboxOptions, nodes: Mapping[str, str], has_host_network: bool) -> Json:
    """`nodes` are the labels that its node must have, besides the user's."""
    main = _container(MAIN, plan, options, plan.image, plan.command)
    main["securityContext"] = _rights(plan.user, ROOTS_CAPABILITIES if plan.user == 0 else ())
    writable = (LAYOUT.root, LAYOUT.home, LAYOUT.scratch)
    main["volumeMounts"] = [
        {"name": VOLUME, "mountPath": path, "subPath": part.rstrip("/"), "readOnly": path not in writable}
        for path, part in plan.mounts.items()
    ]
    spec: Json = {
        "containers": [main],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "ci-eval",
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": list(plan.hosts)}] if plan.hosts else [],
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "runtimeClassName": options.runtime_class,
        "nodeSelector": {"kubernetes.io/os": "linux", **nodes, **options.node_selector},
        "tolerations": [each.model_dump(by_alias=True, exclude_none=True) for each in options.tolerations],
        "imagePullSecrets": [{"name": name} for name in options.pull_secrets],
    }
    if plan.reach is Reach.SET_UP:
        spec["hostNetwork"] = has_host_network
    else:  # a lookup then fails at once, and takes no name out through the cluster's DNS
        spec |= {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    if plan.loader:
        spec |= {"initContainers": [_loader(plan, plan.loader, options)], "volumes": [{"name": VOLUME, "emptyDir": {}}]}
    return spec


def _loader(plan: PodPlan, loader: Loader, options: SandboxOptions) -> Json:
    folders = [LIBRARY, *(part for part in plan.mounts.values() if not part.startswith(LIBRARY))]
    call = "take_links_down(); " * loader.takes_links_down + f"load({USER_ID}, {_VOLUME_PATH!r}, {folders!r})"
    container = _container(LOADER, plan, options, loader.image, inline(call, "network", "loader"))
    rights = _rights(0, ("NET_ADMIN", "SETGID", "SETUID")) if loader.takes_links_down else _rights(USER_ID, ())
    return container | {"securityContext": rights, "volumeMounts": [{"name": VOLUME, "mountPath": _VOLUME_PATH}]}


def _container(name: str, plan: PodPlan, options: SandboxOptions, image: str, command: Sequence[str]) -> Json:
    cores = f"{max(1, round((options.cpus or _LEAST_CORES) * 1000))}m"
    # All the memory is requested, or a full node could kill the code for what its neighbours use.
    requests = {"memory": str(plan.memory), "cpu": cores}
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": [word.replace("$", "$$") for word in command],  # or the kubelet would fill in variables
        "stdin": True,
        "stdinOnce": True,
        "resources": {"requests": requests, "limits": requests if options.cpus else {"memory": requests["memory"]}},
        # Anyone may write this file, so it goes where only root can reach.
        "terminationMessagePath": "/root/.termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _rights(user: int | None, capabilities: Sequence[str]) -> Json:
    identity = {} if user is None else {"runAsUser": user, "runAsGroup": user, "runAsNonRoot": user != 0}
    return identity | {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"], "add": list(capabilities)}}
