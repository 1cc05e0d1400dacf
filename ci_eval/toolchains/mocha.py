"""JavaScript and TypeScript, with mocha."""

from __future__ import annotations

from ci_eval.toolchains.external.node import NodeToolchain


class Mocha(NodeToolchain):
    runner = "mocha"
    has_shortcuts = False  # all files of tests share one process, and so may depend on each other
    # ts-node would fail an answer for a variable that is not used, and take many times as long.
    # Types are checked after the tests.
    env = {"TS_NODE_TRANSPILE_ONLY": "true"}


TOOLCHAIN = Mocha()
