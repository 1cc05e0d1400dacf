"""A JavaScript function, as CommonJS or a module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.languages.base import CodeLanguage, Installation, Request
from ci_eval.suites.codegen.options import CodegenOptions

NODE_IMAGE = "node:22-bookworm"


class JavaScriptCode(CodeLanguage):
    name, program = "javascript", "node"
    empty_function = "function NAME() {}\n"
    tools: tuple[str, ...] = ()  # installed before the suite's packages, which may name other versions

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        npm = ("npm", "install", "--prefix", ".", "--no-audit", "--no-fund")
        commands = tuple((*npm, *packages) for packages in (self.tools, options.packages) if packages)
        return Installation(commands, default_image=NODE_IMAGE)

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        return {
            "action": "javascript",
            "files": {"solution.js": code},
            "function": task.function,
            "arguments": pair.arguments,
        }

    def tests(self, code: str, test: str, case: Mapping[str, Any], task: CodegenCase) -> list[Request]:
        return [{"action": "javascript", "files": {"solution.js": code}}]


LANGUAGE = JavaScriptCode()
