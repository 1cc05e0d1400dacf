"""Where untrusted code runs."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from ci_eval.config.sandboxes import SANDBOXES
from ci_eval.sandbox.setup_log import SetupLogs

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ci_eval.cache import Cache
    from ci_eval.config.schema import SandboxOptions
    from ci_eval.sandbox.base import Sandbox


def make_sandbox(
    options: SandboxOptions, cache: Cache, environ: Mapping[str, str], logs: SetupLogs | None = None
) -> Sandbox:
    """Without `logs`, set-up is logged in the cache and not shown."""
    sandbox: Sandbox = import_module(SANDBOXES[options.kind]).SANDBOX(options, cache, environ, logs or SetupLogs(cache))
    return sandbox
