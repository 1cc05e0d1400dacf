"""Tells the host how a child's work ended."""

from __future__ import annotations

import signal
from typing import Any

from ..core.supervise import Child

MAX_RESULT_BYTES = 16 * 2**20


def describe_ending(child: Child, report: bytes, timeout: float) -> dict[str, Any]:
    ended: dict[str, Any] = {"log": child.log}
    if child.flooded or len(report) > MAX_RESULT_BYTES:
        return ended | {"problem": f"its result is over {MAX_RESULT_BYTES // 2**20} MiB"}
    if report:
        return ended | {"report": report.decode(errors="replace")}
    return ended | {"problem": _explain(child, timeout), "timed_out": child.status is None, "stalled": child.stalled}


def _explain(child: Child, timeout: float) -> str:
    if child.status is None:
        return f"it timed out after {timeout:g} s"
    if child.ran_out_of_memory:
        return "it ran out of memory"
    if child.status == -signal.SIGKILL:
        return "it was killed, as happens when it runs out of memory"
    if child.status < 0:
        return f"it crashed ({signal.strsignal(-child.status)})"
    return f"it exited with status {child.status} before it returned"
