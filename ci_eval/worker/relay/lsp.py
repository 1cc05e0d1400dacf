"""Starts a language server, and passes messages between its frames and the host."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from ..core.channel import connect

MAX_FRAME_BYTES = 8 * 2**20
_MAX_HEADERS = 16
_MAX_HEADER_BYTES = 1024


def frame(message: Mapping[str, Any]) -> bytes:
    body = json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def read_frame(stream: IO[bytes]) -> dict[str, Any] | None:
    """None at the end of the stream. Raises `ValueError` for anything that is not a frame."""
    size = -1
    for _ in range(_MAX_HEADERS):
        line = stream.readline(_MAX_HEADER_BYTES)
        if len(line) < _MAX_HEADER_BYTES and not line.endswith(b"\n"):
            return None
        if not line.strip():
            break
        name, _colon, value = line.partition(b":")
        if name.lower() == b"content-length":
            size = int(value)
        elif name.lower() != b"content-type":
            raise ValueError(f"{line[:80]!r} is not a header")
    if not 0 <= size <= MAX_FRAME_BYTES:
        raise ValueError(f"a message needs a Content-Length of at most {MAX_FRAME_BYTES}")
    if len(body := stream.read(size)) < size:
        return None
    try:
        message = json.loads(body)
    except RecursionError:
        raise ValueError("a message is nested too deeply") from None
    if not isinstance(message, dict):
        raise ValueError("a message is not an object")
    return message


def main() -> None:
    """Ends when the server does, with status 0 and the server's stderr. Any other status is a crash of our own."""
    channel = connect()
    start = channel.receive()
    if start is None:
        return
    try:
        server = subprocess.Popen(start["command"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        sys.stderr.write(f"the server cannot be executed: {error.strerror}")
        return
    assert server.stdin and server.stdout

    def write(stdin: IO[bytes]) -> None:
        with suppress(OSError):
            for message in channel:
                stdin.write(frame(message))
                stdin.flush()
            server.kill()

    threading.Thread(target=write, args=(server.stdin,), daemon=True).start()
    try:
        while (message := read_frame(server.stdout)) is not None:
            channel.send(message)
        cause = f"the server ended with status {server.wait()}"
    except ValueError as error:
        cause = f"the server does not speak LSP: {error}"
    sys.stderr.write(cause)
    sys.stderr.flush()
    os._exit(0)  # the other thread holds the channel, which an orderly exit would wait for
