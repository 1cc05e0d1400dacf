"""Listens on a job's loopback and hands each request to the host, which alone has a network and the key."""

from __future__ import annotations

import itertools
import queue
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any

from ..core.channel import connect

MAX_REQUEST_BYTES = 8 * 2**20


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
        connect().send({"id": number, "method": self.command, "path": self.path, "body": body})
        answer = answers.get()
        data = answer["body"].encode()
        self.send_response(answer["status"])
        self.send_header("Content-Type", answer["type"])
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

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
        listener.waiting.pop(answer["id"]).put(answer)
