"""The least that ci-eval needs in a namespace. `check` tests this list, and `init` writes it."""

from __future__ import annotations

from ci_eval.errors import SandboxError
from ci_eval.sandbox.containers import LABEL
from ci_eval.sandbox.kubernetes.api import Api, Json
from ci_eval.sandbox.kubernetes.specs import NETWORK_LABEL, Reach
from ci_eval.threads import in_order
from ci_eval.worker.pod.network import PORT

_NAME = "ci-eval"
# A WebSocket starts as a GET, which newer servers also count as a `create`.
RULES = (
    ("", "pods", ("create", "get", "list", "watch", "delete")),
    ("", "pods/attach", ("get", "create")),
    ("", "pods/exec", ("get", "create")),
    ("batch", "jobs", ("create", "list", "patch", "delete")),
    ("networking.k8s.io", "networkpolicies", ("list",)),
)


def check_rights(api: Api) -> None:
    needed = [(verb, group, resource) for group, resource, verbs in RULES for verb in verbs]
    answers = list(in_order(lambda each: api.may(*each), needed, 4))
    if lacking := [f"{verb} {resource}" for (verb, _, resource), may in zip(needed, answers, strict=True) if not may]:
        raise SandboxError(
            f"this account may not {', '.join(lacking)} in the namespace {api.namespace}; apply the Role that "
            "`ci-eval init --sandbox kubernetes` writes, or name another namespace in `sandbox.namespace`"
        )


def manifests(namespace: str, account_namespace: str, account: str) -> list[Json]:
    """For a namespace that holds nothing else, since whoever can create pods can read its secrets."""

    def made(version: str, kind: str, name: str, **fields: object) -> Json:
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}

    def policy(name: str, reach: Reach, **rules: object) -> Json:
        spec = {"podSelector": {"matchLabels": {NETWORK_LABEL: reach.value}}, "policyTypes": ["Ingress", "Egress"]}
        return made("networking.k8s.io/v1", "NetworkPolicy", f"{_NAME}-{name}", spec=spec | rules)

    def peers(**labels: str) -> list[Json]:
        return [{"podSelector": {"matchLabels": labels}}]

    access = "rbac.authorization.k8s.io"
    rules = [{"apiGroups": [group], "resources": [resource], "verbs": list(verbs)} for group, resource, verbs in RULES]
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        made(f"{access}/v1", "Role", _NAME, rules=rules),
        made(
            f"{access}/v1",
            "RoleBinding",
            _NAME,
            roleRef={"apiGroup": access, "kind": "Role", "name": _NAME},
            subjects=[{"kind": "ServiceAccount", "namespace": account_namespace, "name": account}],
        ),
        policy("jobs", Reach.NONE),
        policy(
            "probe",
            Reach.PROBE,
            ingress=[{"from": peers(**{LABEL: "1"}), "ports": [{"port": PORT}]}],
            egress=[{"to": peers(**{NETWORK_LABEL: Reach.PROBE.value}), "ports": [{"port": PORT}]}],
        ),
    ]
