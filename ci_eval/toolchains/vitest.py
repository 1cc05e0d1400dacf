"""JavaScript and TypeScript, with vitest."""

from __future__ import annotations

from ci_eval.toolchains.external.node import NodeToolchain


class Vitest(NodeToolchain):
    runner = "vitest"
    # It would start a worker for each of the host's cores, whatever the job's memory. Each version reads other names.
    env = {
        **dict.fromkeys(("VITEST_MAX_THREADS", "VITEST_MAX_FORKS", "VITEST_MAX_WORKERS"), "2"),
        **dict.fromkeys(("VITEST_MIN_THREADS", "VITEST_MIN_FORKS"), "1"),
    }


TOOLCHAIN = Vitest()
