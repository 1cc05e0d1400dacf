"""Finds what ci-eval has left on this machine and no run is using."""

from __future__ import annotations

import fcntl
import functools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ci_eval.errors import SandboxError
from ci_eval.sandbox import engine, folders
from ci_eval.sandbox.containers import LABEL
from ci_eval.sandbox.layout import LIFETIME_SECONDS
from ci_eval.worker.core import trees

# A live run's container is created a moment before it starts.
STARTING_SECONDS = 60
_REPOSITORIES = ("ci-eval-env", "ci-eval-base")  # those that are built on others come first


@dataclass(frozen=True)
class Leftover:
    kind: str  # as its engine or cluster calls it, or "folder"
    name: str
    # Raises `SandboxError` if it has come into use, or cannot be removed.
    remove: Callable[[], None] = field(repr=False, compare=False)


def find_leftovers(environ: Mapping[str, str], *, older_than_days: float = 0) -> list[Leftover]:
    """In the order to remove them. Prepared environments save time, so younger ones can be kept.

    With no engine there are only folders.
    """
    oldest = time.time() - older_than_days * 86400
    try:
        in_engine = list(find_in_engine(environ, oldest))
    except SandboxError:
        in_engine = []
    return [*in_engine, *find_folders(environ, oldest)]


def find_in_engine(environ: Mapping[str, str], oldest: float, label: str = LABEL) -> Iterator[Leftover]:
    with closing(engine.connect(environ)) as api, engine.faults("list containers and images"):
        containers = api.containers(all=True, filters={"label": label})
        images = [image for name in _REPOSITORIES for image in api.images(name, filters={"label": label})]
        volumes = api.volumes(filters={"label": label, "dangling": True})["Volumes"] or ()
    in_use = set()
    for container in containers:
        name = container["Names"][0].lstrip("/")
        # A container ends with its run's process, so one that is still running has a run.
        wait = LIFETIME_SECONDS if container["State"] in ("running", "paused") else STARTING_SECONDS
        # Someone else's container inherits the label from our image, but not the name.
        if name.startswith("ci-eval-") and time.time() - container["Created"] >= wait:
            yield Leftover("container", name, functools.partial(_remove_from_engine, environ, "container", name))
        else:
            in_use.add(container["ImageID"])
    for image in images:
        if image["Id"] in in_use or image["Created"] > oldest:
            in_use.add(image["ParentId"])
            continue
        for tag in image["RepoTags"] or ():
            if tag.partition(":")[0] in _REPOSITORIES:
                yield Leftover("image", tag, functools.partial(_remove_from_engine, environ, "image", tag))
    for volume in volumes:
        name = volume["Name"]
        if name.startswith("ci-eval-") and datetime.fromisoformat(volume["CreatedAt"]).timestamp() <= oldest:
            yield Leftover("volume", name, functools.partial(_remove_from_engine, environ, "volume", name))


def find_folders(environ: Mapping[str, str], oldest: float) -> Iterator[Leftover]:
    for folder in sorted(folders.store(environ).iterdir()):
        is_job = folder.name.startswith(folders.JOB_PREFIX)
        if not (is_job or folder.name.startswith(folders.ENVIRONMENT_PREFIX)):
            continue
        try:
            is_kept = folders.is_prepared(folder) and folder.stat().st_mtime > oldest
        except FileNotFoundError:
            continue
        if not is_kept and (handle := folders.claim(folder, fcntl.LOCK_EX, make=False)) is not None:
            os.close(handle)
            yield Leftover("folder", str(folder), functools.partial(_remove_folder, folder))


def _remove_from_engine(environ: Mapping[str, str], kind: str, name: str) -> None:
    with closing(engine.connect(environ)) as api, engine.faults(f"remove {name}", "try again once no run is using it"):
        if kind == "container":
            api.remove_container(name, force=True, v=True)
        elif kind == "volume":
            api.remove_volume(name)
        else:
            api.remove_image(name)


def _remove_folder(folder: Path) -> None:
    handle = folders.claim(folder, fcntl.LOCK_EX)
    if handle is None:
        raise SandboxError(f"{folder} has come into use; try again once that run has ended")
    try:
        folders.unseal(folder)
        trees.remove(str(folder))
    except OSError as error:
        raise SandboxError(f"cannot remove {folder}: {error.strerror}; check its permissions") from error
    finally:
        os.close(handle)
