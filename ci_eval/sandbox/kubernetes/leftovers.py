"""Finds the pods of runs that have died. The cluster would remove them by itself within a minute."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
from datetime import datetime

from ci_eval.sandbox.containers import LABEL, RUN_LABEL
from ci_eval.sandbox.kubernetes.api import Api, Json
from ci_eval.sandbox.kubernetes.owner import LEASE_SECONDS, RENEW_SECONDS
from ci_eval.sandbox.leftovers import Leftover


def find_in_cluster(api: Api) -> Iterator[Leftover]:
    # Pods first: each was made after its owner, so a live run's owner is then listed too.
    pods, owners = _ours(api, "pods"), _ours(api, "jobs")
    live = {each["metadata"]["labels"][RUN_LABEL] for each in owners if _is_renewed(each)}
    for kind, found in (("pod", pods), ("job", owners)):
        for each in found:
            name, has_ended = each["metadata"]["name"], each["status"].get("phase") in ("Succeeded", "Failed")
            if has_ended or each["metadata"]["labels"][RUN_LABEL] not in live:
                yield Leftover(kind, name, functools.partial(api.delete, f"{kind}s/{name}"))


def _ours(api: Api, resource: str) -> list[Json]:
    found = api.request("GET", resource, labelSelector=f"{LABEL}=1,{RUN_LABEL}")["items"]
    return [each for each in found if each["metadata"]["name"].startswith("ci-eval-")]


def _is_renewed(owner: Json) -> bool:
    created = datetime.fromisoformat(owner["metadata"]["creationTimestamp"]).timestamp()
    renewed = created + owner["spec"].get("activeDeadlineSeconds", 0) - LEASE_SECONDS
    return bool(time.time() - renewed < 3 * RENEW_SECONDS)
