"""JavaScript and TypeScript, with Node.js's own test runner."""

from __future__ import annotations

from ci_eval.toolchains.external.node import NodeToolchain


class NodeTest(NodeToolchain):
    runner = "node:test"
    has_shortcuts = False  # no hook can tell it which files to run


TOOLCHAIN = NodeTest()
