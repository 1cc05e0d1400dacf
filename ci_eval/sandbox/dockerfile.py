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
from ci_eval.sandbox.layout import Layout
from ci_eval.sandbox.setup_log import SetupLog

if TYPE_CHECKING:
    from docker import APIClient

_NAME = ".ci-eval.Dockerfile"
_FROM = re.compile(r"(?im)^(FROM\s+)(\S+)")
_ONLY_BUILDKIT = re.compile(
    r"""(?im)^\s*(?:RUN\s+(--\w+)|(?:COPY|ADD)\s.*?(--(?:chmod|link|parents|exclude|checksum))"""
    r"""|(?:RUN|COPY|ADD)\s(?:.*\\\n)*.*?(?<!<)(<<-?["']?(\w+)["']?).*\n(?:.*\n)*?\s*\4\s*$)"""
)


def context_digest(build: ImageBuild) -> str:
    files = [(file.path, file.data, file.executable, file.is_link) for file in build.files]
    return digest(build.dockerfile, files, build.prebuilt, build.user, build.workdir, build.folders)


def needs_buildkit(text: str) -> str | None:
    """The first piece of syntax that the engine's API cannot build."""
    match = _ONLY_BUILDKIT.search(text)
    return next(filter(None, match.groups())) if match else None


def with_bases(text: str, images: Mapping[str, str]) -> str:
    """The Dockerfile, on `images` in place of their keys."""
    return _FROM.sub(lambda match: match[1] + images.get(match[2], match[2]), text)


def steps_for_jobs(build: ImageBuild, layout: Layout, user: str, workdir: str) -> str:
    """For root's `sh`. A user other than root gets the files of the working directory that it could read anyway."""
    folders, name = shlex.join(build.folders), user.partition(":")[0]
    steps = (
        "(command -v git || add_package git)",
        f"mkdir -p {shlex.quote(workdir)} && cd {shlex.quote(workdir)}",
        f'rmdir {layout.root} && ln -s "$PWD" {layout.root}',
        f"rm -rf {folders} && mkdir -p {folders} && chmod 777 {folders} {layout.home} {layout.scratch}",
        f"find . -perm -o+r -exec chown -h {shlex.quote(user)} {{}} +" if name not in ("0", "root") else "true",
    )
    return " && ".join(steps)


def build_image(
    api: APIClient, name: str, build: ImageBuild, text: str, check: Callable[[], None], log: SetupLog, **settings: Any
) -> None:
    """Raises `SetupError` with the log."""
    context = _context((*build.files, File(_NAME, text.encode())))
    settings |= {"custom_context": True, "dockerfile": _NAME, "forcerm": True, "use_config_proxy": False}
    deadline = time.monotonic() + build.timeout
    log.begin("building its Dockerfile")
    with (
        engine.faults(f"build the image of {name}", "fix its Dockerfile, which must not need BuildKit"),
        closing(api.build(fileobj=context, rm=True, decode=True, timeout=int(build.timeout) + 1, **settings)) as events,
    ):
        for event in events:
            check()
            log.write(event.get("stream", "").encode(errors="replace"))
            is_late = time.monotonic() > deadline
            if cause := event.get("error") or (is_late and f"it was still running after {build.timeout:g} s"):
                raise SetupError(f"the image of {name} cannot be built: {cause:.300}; fix its Dockerfile")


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
