"""The host's side of a workspace in a job, and the edits that travel to and from it."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from enum import StrEnum

from pydantic import field_validator

from ci_eval.config.tree import File
from ci_eval.results import Record
from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import WorkerClient
from ci_eval.worker.agent.server import EncodedEdits

WORKERS = ("agent",)
Edits = Mapping[str, File | None]  # by path from the workspace's top; None deletes

_SECONDS = 600


class History(StrEnum):
    """What git shows an agent in its workspace."""

    REPLACED = "replaced"  # one commit, in place of any repository
    KEPT = "kept"  # the repositories that are there, or else one commit
    UNTOUCHED = "untouched"  # the repositories that are there, if any


def encode_edits(edits: Edits) -> EncodedEdits:
    def encode(file: File) -> list[str]:
        kind = "link" if file.is_link else "program" if file.executable else "file"
        return [kind, base64.b64encode(file.data).decode()]

    return {path: encode(file) if file else None for path, file in edits.items()}


def decode_edits(edits: EncodedEdits) -> dict[str, File | None]:
    return {
        path: File(path, base64.b64decode(entry[1]), entry[0] == "program", entry[0] == "link") if entry else None
        for path, entry in edits.items()
    }


class Grade(Record):
    score: float
    reason: str = ""
    log: str = ""
    diff: str = ""
    ignored: tuple[str, ...] = ()  # paths whose edits did not count
    stalled: bool = False  # the tests ran out of time or memory, as a busy machine can make them


class Snapshot(Record):
    """Files of a job by their absolute paths, with owners and modes."""

    archive: str  # a compressed tar file, in base64
    removed: tuple[str, ...] = ()


class Work(Record):
    """What was left in a workspace."""

    edits: dict[str, list[str] | None] = {}  # as `encode_edits` gives them
    leaving: tuple[str, ...] = ()  # links that lead outside, which are not among the edits
    touched: tuple[str, ...] = ()  # every path whose contents changed, also those that are not among the edits
    excess: str = ""  # why it is too much to take, if it is
    snapshot: Snapshot | None = None  # for a task whose tests need more than the edits
    grade: Grade | None = None  # for one whose tests had to run in the job where the work was done

    @field_validator("edits")
    @classmethod
    def _stay_inside(cls, edits: EncodedEdits) -> EncodedEdits:
        """They come from a job in which the agent ran, and so may have had a say."""
        for path, entry in edits.items():
            if {"", ".", ".."} & set(path.split("/")) or "\0" in path or (entry is not None and len(entry) != 2):
                raise ValueError(f"{path!r:.80} is no edit to the workspace")
        decode_edits(edits)
        return edits


class WorkspaceClient:
    """Each step has a worker of its own, since what runs in between may end any process in the job."""

    def __init__(self, job: Job, own_folders: Sequence[str] | None = None) -> None:
        self.job = job
        self._own_folders = own_folders
        self._start: dict[str, dict[str, str]] = {}

    @property
    def paths(self) -> list[str]:
        """Those that were there at the start."""
        return list(self._start["stamps"])

    def remove_answers(self, edits: Edits, other_folder: str) -> list[str]:
        """Before `start`: removes each copy of what these edits take out, and gives those in `other_folder`."""
        worker = self._worker()
        arguments = {"edits": encode_edits(edits), "own_folders": self._own_folders, "other_folder": other_folder}
        copies: list[str] = worker.call("remove_copies", list, _SECONDS, **arguments)
        worker.close()
        return copies

    def start(self, edits: Edits, history: History = History.REPLACED) -> None:
        """Make it ready for work."""
        worker = self._worker()
        worker.call("apply", type(None), _SECONDS, edits=encode_edits(edits))
        self._start = worker.call("commit", dict, _SECONDS, history=history)
        worker.close()

    def collect(self) -> Work:
        """What has changed since `start`."""
        return self._worker().call("collect", Work, _SECONDS, **self._start, own_folders=self._own_folders)

    def replace(self, edits: Edits, others: Sequence[str] = ()) -> Edits:
        """Returns what was there before, in those paths and in `others`."""
        worker = self._worker()
        before = worker.call("read", dict, _SECONDS, paths=[*edits, *others])
        worker.call("apply", type(None), _SECONDS, edits=encode_edits(edits))
        worker.close()
        return decode_edits(before)

    def close(self) -> None:
        """Its workers end with the job."""

    def _worker(self) -> WorkerClient:
        # The folder of a task's code must not be where our worker finds its modules.
        return WorkerClient(self.job, "agent.server", env={"PYTHONPATH": ""})
