"""Pulls an image, and tries again while its registry is busy."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ci_eval.errors import SandboxError
from ci_eval.sandbox import engine
from ci_eval.sandbox.setup_log import SetupLog

if TYPE_CHECKING:
    from docker import APIClient
    from tenacity import RetryCallState

_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 2.0  # and three times as long each time, so 80 s in all
_LIMITED = r"toomanyrequests|too many requests|rate limit|rate exceeded|(?:status|http)\D{0,12}429\b"
_BUSY = re.compile(
    rf"{_LIMITED}|status\D{{0,12}}50[0234]\b|service unavailable|timeout|timed out|connection reset|unexpected EOF",
    re.IGNORECASE,
)
_LOCAL = "or name a local image in `sandbox.image` or CI_EVAL_IMAGE"


class _RegistryBusy(SandboxError):
    pass


def is_rate_limit(message: str) -> bool:
    return bool(re.search(_LIMITED, message, re.IGNORECASE))


def pull(api: APIClient, name: str, log: SetupLog, check: Callable[[], None]) -> None:
    """`check` raises once the run is ending."""
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    def tell(state: RetryCallState) -> None:
        log.tell(f"its registry is busy or limits pulls, so it is tried again in {state.upcoming_sleep:.0f} s")

    def sleep(seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            check()
            time.sleep(min(left, 0.2))

    log.begin("pulling it", f"docker pull {name}")
    Retrying(
        retry=retry_if_exception_type(_RegistryBusy),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(_FIRST_PAUSE_SECONDS, exp_base=3),
        before_sleep=tell,
        sleep=sleep,
        reraise=True,
    )(_attempt, api, name, log, check)


def _attempt(api: APIClient, name: str, log: SetupLog, check: Callable[[], None]) -> None:
    try:
        with engine.faults(f"pull the image {name}", f"check its name and your `docker login`, {_LOCAL}"):
            for event in api.pull(name, stream=True, decode=True):
                check()
                if "error" in event:
                    raise OSError(event["error"])
                log.write(
                    " ".join(str(event[key]) for key in ("id", "status", "progress") if key in event).encode() + b"\n"
                )
    except SandboxError as error:
        cause = engine.explain(error.__cause__ or error)
        log.write(f"{cause}\n".encode(errors="replace"))
        if not _BUSY.search(cause.replace(name.rpartition(":")[0] or name, "")):
            raise
        fix = (
            "`docker login` first, which raises the limit, use a mirror" if is_rate_limit(cause) else "run again later"
        )
        raise _RegistryBusy(
            f"Docker could not pull the image {name} in {_ATTEMPTS} attempts: {cause}; {fix}, {_LOCAL}"
        ) from error
