"""Listens on a job's loopback and hands each request to the host, which alone has a network and the key."""

from __future__ import annotations

import itertools
import queue
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from ..core.channel import connect

MAX_REQUEST_BYTES = 8 * 2**20
_POLL_SECONDS = 0.05


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.numbers = itertools.count()
        self.waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        try:
            body = self._read_body().decode()
        except ValueError:
            self.send_error(413, f"send at most {MAX_REQUEST_BYTES} bytes of UTF-8")
            return
        number = next(self.server.numbers)
        answers = self.server.waiting[number] = queue.SimpleQueue()
        headers = self.headers.items()
        connect().send({"id": number, "method": self.command, "path": self.path, "body": body, "headers": headers})
        try:
            self._answer(answers)
        except TimeoutError:
            connect().send({"abandoned": number})
        except OSError:  # it has read as much of the answer as it wants
            pass

    do_GET = do_HEAD = do_POST

    def _answer(self, answers: queue.SimpleQueue[dict[str, Any]]) -> None:
        """The host first says how to keep the client waiting, and then what to answer."""
        waiting, has_begun, answer = answers.get(), False, None
        due = time.monotonic() + waiting["every"]
        while answer is None:
            with suppress(queue.Empty):
                answer = answers.get(timeout=_POLL_SECONDS)
            if self._has_left():
                raise TimeoutError
            if answer is None and time.monotonic() >= due:
                with suppress(OSError):  # the next look shows that it has left
                    if not has_begun:
                        self._begin(200, waiting["type"], "Transfer-Encoding", "chunked")
                    self._write_chunk(waiting["filler"])
                has_begun, due = True, time.monotonic() + waiting["every"]
        if has_begun:
            self._write_chunk(answer.get("late", answer["body"]))
            self._write_chunk("")
            return
        data = answer["body"].encode()
        self._begin(answer["status"], answer["type"], "Content-Length", str(len(data)))
        if self.command != "HEAD":
            self.wfile.write(data)

    def _has_left(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _begin(self, status: int, kind: str, name: str, value: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header(name, value)
        self.end_headers()

    def _write_chunk(self, text: str) -> None:
        data = text.encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length", 0)), 0)
        body = b""
        while True:
            chunk = self._read(int(self.rfile.readline(100).partition(b";")[0], 16), len(body))
            self.rfile.readline(100)
            if not chunk:
                return body
            body += chunk

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= MAX_REQUEST_BYTES - so_far:
            raise ValueError(size)
        return self.rfile.read(size)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    channel, listener = connect(), _Listener()
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    channel.send({"port": listener.server_address[1]})
    for answer in channel:
        listener.waiting[answer["id"]].put(answer)
        if "status" in answer:
            del listener.waiting[answer["id"]]
