"""A pod's init container: fills the job's volume from its stdin. It is run from its text, so it stands alone."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import IO

CUT_SHORT = 4


def load(user: int, volume: str, folders: list[str]) -> None:
    """Each archive comes after a line with its size and its place. A place that ends in / is unpacked into."""
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    os.umask(0o022)
    os.chdir(volume)
    for folder in folders:
        os.makedirs(folder)
    while (line := sys.stdin.buffer.readline()) != b"\n":
        if not line.endswith(b"\n"):
            sys.exit(CUT_SHORT)
        size, place = line.decode().split()
        if not place.endswith("/"):
            with open(place, "wb") as file:
                _copy(int(size), file)
            continue
        with subprocess.Popen(["tar", "-xpzf", "-", "-C", place], stdin=subprocess.PIPE) as tar:
            assert tar.stdin
            _copy(int(size), tar.stdin)
        if tar.returncode:
            sys.exit(f"tar exited with status {tar.returncode}")


def _copy(size: int, target: IO[bytes]) -> None:
    while size:
        if not (chunk := sys.stdin.buffer.read(min(size, 2**18))):
            os._exit(CUT_SHORT)
        target.write(chunk)
        size -= len(chunk)
