"""Does work again when the cluster has taken its job away. Models' replies replay, so that costs only time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import JobLost

T = TypeVar("T")

ATTEMPTS = 6


def again_if_lost(work: Callable[[], T], announce: Callable[[str], None]) -> T:
    """`work` takes its jobs anew each time. It ends with a plain error, so that nested uses do not multiply."""
    for _ in range(ATTEMPTS - 1):
        try:
            return work()
        except JobLost as lost:
            announce(f"Trying again, as {str(lost).splitlines()[0]:.300}")
    try:
        return work()
    except JobLost as lost:
        raise SandboxError(f"{ATTEMPTS} pods in a row were lost; check the cluster. Last, {lost}") from lost
