"""Closes a pod's network, and tests whether it is closed. It is run from its text, so it stands alone."""

from __future__ import annotations

import fcntl
import os
import select
import socket
import struct
import sys
import time
from contextlib import suppress

PORT = 8765
CANNOT_CLOSE = 3
_GET_FLAGS, _SET_FLAGS = 0x8913, 0x8914
_UP, _LOOPBACK = 1, 8
_REQUEST = struct.Struct("16sH22x")
# Long enough for a lost first packet to be sent again.
_CONNECT_SECONDS = 2


def links_up() -> dict[str, int]:
    """Those besides the loopback, with their flags."""
    with socket.socket() as handle:
        flags = {
            name: _REQUEST.unpack(fcntl.ioctl(handle, _GET_FLAGS, _REQUEST.pack(name.encode(), 0)))[1]
            for _, name in socket.if_nameindex()
        }
    return {name: each for name, each in flags.items() if each & _UP and not each & _LOOPBACK}


def take_links_down() -> None:
    """For the whole pod. It needs NET_ADMIN, as would bringing them up again."""
    with suppress(OSError), socket.socket() as handle:
        for name, flags in links_up().items():
            fcntl.ioctl(handle, _SET_FLAGS, _REQUEST.pack(name.encode(), flags & ~_UP))
    if links_up():
        sys.exit(CANNOT_CLOSE)


def comes_to(wanted: bool, address: str, seconds: float) -> bool:
    """Whether the probe pod comes to be in reach, or out of it. A new pod's policies may take a moment to apply."""
    deadline = time.monotonic() + seconds
    while _reaches(address) != wanted:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def listen() -> None:
    """As the probe pod. It echoes its stdin, to show that it still listens."""
    is_dual = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual else socket.AF_INET
    with socket.create_server(("", PORT), family=family, backlog=4096, dualstack_ipv6=is_dual) as server:
        while True:
            readable = select.select([0, server.fileno()], [], [])[0]
            if server.fileno() in readable:
                with suppress(OSError):
                    server.accept()[0].close()
            if 0 in readable and not os.write(1, os.read(0, 1)):
                return


def _reaches(address: str) -> bool:
    try:
        socket.create_connection((address, PORT), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True
