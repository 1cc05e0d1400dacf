"""Serves the host's `WorkerClient`: one request at a time, each answered with a value or with our own traceback."""

from __future__ import annotations

import resource
import traceback
from collections.abc import Callable

from .channel import connect


def serve(make: Callable[..., object]) -> None:
    """The first request's arguments go to `make`. Each later one calls the method of its result that `op` names."""
    channel, server = connect(), None
    for request in channel:
        try:
            if server is None:
                server, value = make(**request["arguments"]), None
            else:
                value = getattr(server, request["op"])(**request["arguments"])
            channel.send({"value": value, "cpu_seconds": _cpu_seconds()})
        except Exception:
            channel.send({"traceback": traceback.format_exc()})


def report_progress(done: str) -> None:
    """Tells the host how far the current request has come."""
    connect().send({"progress": done})


def _cpu_seconds() -> float:
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
