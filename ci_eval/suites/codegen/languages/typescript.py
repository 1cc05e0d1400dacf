"""A TypeScript function. It is checked and compiled, and then runs as JavaScript."""

from __future__ import annotations

from ci_eval.suites.codegen.languages.base import Request
from ci_eval.suites.codegen.languages.javascript import JavaScriptCode
from ci_eval.suites.codegen.options import CodegenOptions

_USUAL = {"target": "es2022", "lib": ["es2023"], "types": ["node"], "esModuleInterop": True, "skipLibCheck": True}
# As a module, so that the code's names cannot clash with global ones.
_NEEDED = {"module": "commonjs", "moduleResolution": "node10", "moduleDetection": "force", "noEmit": False}


class TypeScriptCode(JavaScriptCode):
    name = "typescript"
    empty_function = "function NAME(...given: any[]): any {}\n"
    tools = ("typescript@5.9.3", "@types/node@22.18.0")
    suite_keys = frozenset({"packages", "compiler_options"})

    def compile(self, source: str, options: CodegenOptions) -> Request:
        return {"source": source, "options": _USUAL | options.compiler_options | _NEEDED}


LANGUAGE = TypeScriptCode()
