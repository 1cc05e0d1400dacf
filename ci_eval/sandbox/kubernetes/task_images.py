"""The image for a task's Dockerfile. A cluster builds none, so it must exist, or come from the user's builder."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ci_eval.cache import digest
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox import dockerfile
from ci_eval.sandbox.base import ImageBuild
from ci_eval.sandbox.setup_log import SetupLog

_ONLY_AN_IMAGE = re.compile(r"\s*FROM\s+(\S+)(?:\s*\nCOPY \. (\S+))?\s*")
_IMAGE_NAME = re.compile(r"\w[\w.:/@-]*")


def without_a_build(text: str) -> tuple[str, str | None] | None:
    """The image, and where the build's files go, if a Dockerfile says no more than that."""
    found = _ONLY_AN_IMAGE.fullmatch(re.sub(r"(?m)^\s*#.*\n", "", text))
    return (found[1], found[2]) if found else None


def build_image(
    builder: str | None, name: str, build: ImageBuild, text: str, environ: Mapping[str, str], log: SetupLog
) -> str:
    if not builder:
        raise SandboxError(
            f"{name} has a Dockerfile, and a cluster cannot build one; push its image and name that as `docker_image` "
            "under [environment] in task.toml, or give a command that builds and pushes it as `sandbox.builder`"
        )
    log.begin("building its Dockerfile", builder)
    # It starts in an empty folder, so that a relative path in it can never name a file of the change.
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as context:
        _write_context(Path(context), replace(build, dockerfile=text), name)
        env = {**environ, "CONTEXT": context, "TAG": digest(dockerfile.context_digest(build), text)[:32]}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["sh", "-ec", builder], cwd=empty, env=env, start_new_session=True, **streams) as process:  # type: ignore[call-overload]
            alarm = threading.Timer(build.timeout, _kill, [process.pid])
            alarm.daemon = True
            alarm.start()
            for line in process.stdout:
                log.write(line)
        alarm.cancel()
    log.flush()
    last = "".join(log.output.splitlines()[-1:]).strip()
    if process.returncode:
        raise SetupError(f"the image of {name} cannot be built: {last:.300}; fix its Dockerfile, or `sandbox.builder`")
    if not _IMAGE_NAME.fullmatch(last):
        raise SandboxError(f"`sandbox.builder` must end by printing the image's name, and printed {last!r:.200}")
    return last


def _write_context(folder: Path, build: ImageBuild, name: str) -> None:
    files = [file for file in build.files if file.path != "Dockerfile"]
    (folder / "Dockerfile").write_bytes(build.dockerfile.encode())
    for file in sorted(files, key=lambda each: each.is_link):
        (path := folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        if file.is_link:
            path.symlink_to(os.fsdecode(file.data))
        else:
            path.write_bytes(file.data)
            path.chmod(0o755 if file.executable else 0o644)
    for file in files:
        if not Path(os.path.realpath(folder / file.path)).is_relative_to(folder.resolve()):
            raise SetupError(f"`{file.path}` of {name} links to a place outside its folder; copy the file in")


def _kill(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
