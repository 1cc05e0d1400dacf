"""Where untrusted code runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ci_eval.cache import Cache
    from ci_eval.config.schema import SandboxOptions
    from ci_eval.sandbox.base import Sandbox


def make_sandbox(options: SandboxOptions, cache: Cache, environ: Mapping[str, str]) -> Sandbox:
    if options.kind == "process":
        from ci_eval.sandbox.process import ProcessSandbox

        return ProcessSandbox(options, environ)
    from ci_eval.sandbox.docker import DockerSandbox

    return DockerSandbox(options, cache, environ)
