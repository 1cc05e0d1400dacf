"""Builds a user's Dockerfile. The build sees its own files, and no variable, proxy or package index of the host."""

from __future__ import annotations

import io
import re
import shlex
import tarfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.errors import SetupError
from ci_eval.sandbox import engine
from ci_eval.sandbox.base import ImageBuild
from ci_eval.sandbox.setup_log import SetupLog

if TYPE_CHECKING:
    from docker import APIClient

_NAME = ".ci-eval.Dockerfile"
_GIT = (
    "command -v git || (apt-get -qq update && apt-get -qq install -y --no-install-recommends git) "
    "|| apk add --no-cache git || dnf install -y git-core || microdnf install -y git-core"
)


def context_digest(build: ImageBuild) -> str:
    files = [(file.path, file.data, file.executable, file.is_link) for file in build.files]
    return digest(build.dockerfile, files, build.folders)


def for_jobs(build: ImageBuild, images: Mapping[str, str], root: str, user: str) -> str:
    """The Dockerfile, on `images` in place of their keys, with its working directory handed to `user` as `root`."""
    text = re.sub(r"(?im)^(FROM\s+)(\S+)", lambda match: match[1] + images.get(match[2], match[2]), build.dockerfile)
    folders = shlex.join(build.folders)
    steps = (
        f"({_GIT})",
        'if [ "$PWD" = / ]; then mkdir -p /app && cd /app; fi',
        f'mkdir -p "$(dirname {root})" && ln -s "$PWD" {root}',
        f"rm -rf {folders} && mkdir -p . {folders} && chown -R {user} . {folders}",
        "if [ -d /root ]; then chmod a+rx /root; fi",  # where a Dockerfile's installers put their programs
    )
    return f"{text}\n\nUSER 0\nRUN {' && '.join(steps)}\n"


def build_image(
    api: APIClient, name: str, build: ImageBuild, text: str, check: Callable[[], None], log: SetupLog, **settings: Any
) -> None:
    """Raises `SetupError` with the log."""
    context = _context((*build.files, File(_NAME, text.encode())))
    settings |= {"custom_context": True, "dockerfile": _NAME, "forcerm": True, "use_config_proxy": False}
    deadline = time.monotonic() + build.timeout
    log.begin("building its Dockerfile")
    with (
        engine.faults(f"build the image of {name}", "mend its Dockerfile, which must not need BuildKit"),
        closing(api.build(fileobj=context, rm=True, decode=True, timeout=int(build.timeout) + 1, **settings)) as events,
    ):
        for event in events:
            check()
            log.write(event.get("stream", "").encode(errors="replace"))
            is_late = time.monotonic() > deadline
            if cause := event.get("error") or (is_late and f"it was still running after {build.timeout:g} s"):
                raise SetupError(f"the image of {name} cannot be built: {cause:.300}; mend its Dockerfile")


def _context(files: tuple[File, ...]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for file in files:
            entry = tarfile.TarInfo(file.path)
            entry.mode = 0o755 if file.executable else 0o644
            if file.is_link:
                entry.type, entry.linkname = tarfile.SYMTYPE, file.data.decode(errors="surrogateescape")
            else:
                entry.size = len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    buffer.seek(0)
    return buffer
