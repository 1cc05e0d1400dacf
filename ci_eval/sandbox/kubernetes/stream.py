"""A container's standard streams, as Kubernetes carries them over one WebSocket."""

from __future__ import annotations

import json
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from websocket import WebSocket

T = TypeVar("T")

_STDIN, _STDOUT, _STDERR, _STATUS = (bytes([number]) for number in range(4))
_MESSAGE_BYTES = 2**18
# Load balancers drop a connection that is idle for a minute, and some do not say so.
_PING_SECONDS = 20
_SILENT_SECONDS = 120


class Stream:
    """One thread may write while another reads."""

    def __init__(self, connection: WebSocket) -> None:
        self.errors = b""  # the end of stderr
        self.has_succeeded: bool | None = None  # None if the stream broke before the server said
        self._connection = connection
        self._socket = _SharedSocket(connection.sock)
        connection.sock = cast(socket.socket, self._socket)

    def write(self, data: bytes) -> None:
        """Raises `OSError` if it has broken."""
        from websocket import WebSocketException

        try:
            for start in range(0, len(data), _MESSAGE_BYTES):
                self._connection.send_binary(_STDIN + data[start : start + _MESSAGE_BYTES])
        except WebSocketException as error:
            raise OSError(error) from error

    def read(self) -> Iterator[bytes]:
        """Its stdout, until it ends or breaks."""
        from websocket import ABNF, WebSocketException, WebSocketTimeoutException

        heard = time.monotonic()
        with suppress(WebSocketException, OSError, ValueError):
            while time.monotonic() - heard < _SILENT_SECONDS:
                try:
                    kind, message = self._connection.recv_data(control_frame=True)
                except WebSocketTimeoutException:
                    self._connection.ping()
                    continue
                if kind == ABNF.OPCODE_CLOSE:
                    return
                channel, data = bytes(message[:1]), bytes(message[1:])
                if data and channel == _STDOUT:
                    yield data
                elif channel == _STDERR:
                    self.errors = (self.errors + data)[-2000:]
                elif data and channel == _STATUS:
                    status = json.loads(data)
                    if status.get("status") == "Success" or status.get("reason") == "NonZeroExitCode":
                        self.has_succeeded = status["status"] == "Success"
                heard = time.monotonic()

    def close(self) -> None:
        self._socket.close()


class _SharedSocket:
    """OpenSSL allows one call at a time on a connection, so each is made under a lock, and waiting is done outside."""

    def __init__(self, inner: Any) -> None:
        self._inner: socket.socket = inner
        self._inner.setblocking(False)
        self._calling = threading.Lock()

    def gettimeout(self) -> float:
        return _PING_SECONDS

    def recv(self, size: int) -> bytes:
        return self._call(lambda: self._inner.recv(size), select.POLLIN, _PING_SECONDS)

    def send(self, data: bytes) -> int:
        return self._call(lambda: self._inner.send(data), select.POLLOUT, _SILENT_SECONDS)

    def close(self) -> None:
        with self._calling:
            with suppress(OSError):
                # Not TLS's own, which would leave later calls to go out unencrypted.
                socket.socket.shutdown(self._inner, socket.SHUT_RDWR)
            self._inner.close()

    def _call(self, call: Callable[[], T], event: int, seconds: float) -> T:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            waiting = select.poll()
            with self._calling:
                try:
                    return call()
                except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    waiting.register(self._inner, event)
            waiting.poll(2000)
        raise TimeoutError("timed out")
