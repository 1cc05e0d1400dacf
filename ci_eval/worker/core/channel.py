"""A worker's side of its stream to the host: one JSON object on each line."""

from __future__ import annotations

import functools
import json
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

MAX_MESSAGE_BYTES = 64 * 2**20


class MessageTooLarge(ValueError):
    """Nothing was sent, so the stream is still sound."""


def encode(message: Mapping[str, Any]) -> bytes:
    line = json.dumps(dict(message), separators=(",", ":")).encode() + b"\n"
    if len(line) > MAX_MESSAGE_BYTES:
        raise MessageTooLarge(f"a message of {len(line):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}")
    return line


class HostChannel:
    """Any thread may send; one at a time may receive."""

    def __init__(self, reading: int, writing: int) -> None:
        self._reader = os.fdopen(reading, "rb")
        self._writer = os.fdopen(writing, "wb", buffering=0)
        self._sending = threading.Lock()

    def send(self, message: Mapping[str, Any]) -> None:
        rest = memoryview(encode(message))
        with self._sending:
            while rest:
                rest = rest[os.write(self._writer.fileno(), rest) :]

    def receive(self) -> dict[str, Any] | None:
        """None once the host has hung up."""
        line = self._reader.readline(MAX_MESSAGE_BYTES)
        return json.loads(line) if line.endswith(b"\n") else None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.receive, None)

    def close(self) -> None:
        """Call this in a fork before it runs untrusted code. A program that is executed never inherits the stream."""
        self._reader.close()
        self._writer.close()


@functools.cache
def connect() -> HostChannel:
    """Take the stream off fds 0 and 1. From then on stdin is empty, and what is printed goes to the worker's log."""
    channel = HostChannel(os.dup(0), os.dup(1))
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    os.dup2(2, 1)
    return channel
