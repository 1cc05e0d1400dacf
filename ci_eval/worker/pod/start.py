"""A pod's process 1, until it becomes the job's init process."""

from __future__ import annotations

import json
import os
import sys

from ..core import init
from . import network
from .cipher import StreamCipher

READY, IS_OPEN = b"+", b"-"


def main() -> None:
    limits = json.loads(sys.argv[1])
    # The kubelet gives the API server's address to every pod, whatever its spec says.
    for name in [name for name in os.environ if name.startswith("KUBERNETES_")]:
        del os.environ[name]
    if os.getuid() == 0:
        from .system_layer import remove_stale

        remove_stale()
        if not limits["is_own_image"]:
            os.setgroups([])
            os.setgid(limits["user"])
            os.setuid(limits["user"])
    # What is written before the host has attached is lost, so the host speaks first.
    opening = json.loads(sys.stdin.buffer.readline())
    if opening["must_be_closed"] and not _is_closed(opening["probe"], opening["seconds"]):
        os.write(1, IS_OPEN)
        sys.stdin.buffer.read()
        return
    os.write(1, READY)
    init.run(limits, StreamCipher(opening["key"]).apply)


def _is_closed(probe: str | None, seconds: float) -> bool:
    return not network.links_up() or bool(probe and network.comes_to(False, probe, seconds))
