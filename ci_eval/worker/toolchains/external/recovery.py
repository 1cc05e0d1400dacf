"""Cleans up after a worker that was killed in mid-build, as for want of memory, and took its snapshot with it."""

from __future__ import annotations

import base64
import json
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ...core.restore import job_folders
from ...core.trees import remove


def note_or_recover(intact: Mapping[str, str], skip: Collection[str]) -> None:
    """The first worker of a job lists its files. A later one removes all others, and writes back those in `intact`.

    Raises `OSError` if a listed file is gone or changed.
    """
    note = Path(os.environ["CI_EVAL_SCRATCH"], "listing.json")
    if not note.exists():
        note.write_text(json.dumps(dict(entry for top in job_folders() for entry in _walk(top, skip))))
        return
    listing = json.loads(note.read_text())
    for path, contents in intact.items():
        remove(path)
        Path(path).write_bytes(base64.b64decode(contents))
        moment = listing[os.path.abspath(path)][1]
        os.utime(path, ns=(moment, moment))
    found = dict(entry for top in job_folders() for entry in _walk(top, skip))
    for path in found.keys() - listing.keys():
        remove(path)
    if altered := [path for path, facts in listing.items() if found.get(path) != facts]:
        raise OSError(f"{altered[0]} was left changed by code that also killed the worker")


def _walk(top: str, skip: Collection[str]) -> Iterator[tuple[str, list[int]]]:
    pending = [top]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in (each for each in entries if each.path not in skip):
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode) and os.access(entry.path, os.R_OK | os.X_OK):
                    pending.append(entry.path)
                yield entry.path, [status.st_size, status.st_mtime_ns] if stat.S_ISREG(status.st_mode) else []
