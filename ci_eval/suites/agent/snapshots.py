"""The host's side of snapshots, which take work from one job to another where edits to the workspace are not enough."""

from __future__ import annotations

import base64
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import WorkerClient
from ci_eval.suites.agent.workspace import Snapshot

MAX_BYTES = 32 * 2**20
TOO_LARGE = f"what it left for the tests is over {MAX_BYTES // 2**20} MiB when compressed"
AS_ROOT = {"CI_EVAL_USER": "0"}
_SECONDS = 600
_INSTALLED = re.compile(r"/(site-packages|dist-packages|node_modules|var/lib/(dpkg|rpm)|lib/apk)/")
# These hold programs and settings that any test may load, so only the very files that the solution wrote are taken.
_SHARED_FOLDER = re.compile(r"/[^/]*|/(usr|bin|sbin|lib\w*|root)/.*|/(home|var)/[^/]+")
_NO_WORK = re.compile(r"/(solution|logs/(agent|verifier)|run|var/(cache|lib/apt))(/.*)?|.*/\.cache(/.*)?")


class Snapshots:
    def __init__(self, job: Job) -> None:
        self._job, self._archive = job, f"{job.scratch}/snapshot.tar.gz"

    def mark(self, roots: Sequence[str]) -> None:
        self._call("mark", roots=roots)

    def changes(self, roots: Sequence[str]) -> dict[str, str]:
        """Each path that is `new`, `changed` or `removed` since `mark`."""
        return dict(self._call("changes", roots=roots))

    def pack(self, roots: Sequence[str], excluded: Sequence[str] = (), *, is_whole: bool = False) -> Snapshot | None:
        """What has changed since `mark`, or else the whole. None if that is too large."""
        removed = self._call("pack", roots=roots, excluded=excluded, is_whole=is_whole)
        data = None if removed is None else self._job.get(self._archive, max_bytes=MAX_BYTES)
        return None if data is None else Snapshot(archive=base64.b64encode(data).decode(), removed=removed)

    def unpack(self, snapshot: Snapshot, roots: Sequence[str]) -> None:
        self._job.put({self._archive: base64.b64decode(snapshot.archive)})
        self._call("unpack", roots=roots, removed=snapshot.removed)

    def _call(self, op: str, **arguments: Any) -> Any:
        opening = {"archive": self._archive, "max_bytes": MAX_BYTES}
        worker = WorkerClient(self._job, "agent.snapshots", env={"PYTHONPATH": "", **AS_ROOT}, opening=opening)
        value = worker.call(op, object, _SECONDS, **arguments)
        worker.close()
        return value


def places_outside(changes: Mapping[str, str], workspace: str) -> list[str] | None:
    """Where a solution worked besides the workspace, widely enough to hold another way to do the same.

    None if it installed software, which no two ways put in the same files.
    """
    outside = [path for path in changes if not (f"{path}/".startswith(f"{workspace}/") or _NO_WORK.fullmatch(path))]
    if any(map(_INSTALLED.search, outside)):
        return None
    places: list[str] = []
    for path in sorted(outside):
        folder = re.split(r"(?<=\.git)/", posixpath.dirname(path))[0]
        place = path if _SHARED_FOLDER.fullmatch(folder) and ".git" not in folder else folder
        if not any(f"{place}/".startswith(f"{each}/") for each in places):
            places.append(place)
    return places
