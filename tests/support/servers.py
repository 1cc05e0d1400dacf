"""Runs another program's server on loopback for the length of a test."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager


@contextmanager
def serving(command):
    """Gives the port, which stands for `{port}` in the command."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    words = [str(word).replace("{port}", str(port)) for word in command]
    with subprocess.Popen(words, start_new_session=True, stderr=subprocess.DEVNULL) as server:
        try:
            while not _answers(port):
                assert server.poll() is None, f"{words} ended with status {server.returncode}"
                time.sleep(0.05)
            yield port
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
