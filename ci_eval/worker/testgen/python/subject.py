"""The module under test: imported once, watched while it is, and then shared by every fork."""

from __future__ import annotations

import ast
import gc
import importlib
import os
import sys
import tokenize
import traceback
from collections import defaultdict
from collections.abc import Iterator
from types import FunctionType, ModuleType

from .effects import Blocked, Guard
from .limits import TimedOut, attempt, in_child
from .state import State
from .tracing import Ruler, Trace

Definition = ast.FunctionDef | ast.AsyncFunctionDef

_IMPORT_SECONDS = 30
_MAX_NEIGHBOURS = 12


class UnusableModule(Exception):
    """The message completes a sentence that starts with the module's name."""


class ModuleUnderTest:
    def __init__(self, name: str, path: str) -> None:
        self.name = name
        self.root = os.path.realpath(".")
        self.file = os.path.realpath(path)
        parts = name.count(".") + 1 + (os.path.basename(path) == "__init__.py")
        self.import_root = os.path.join(os.sep, *self.file.split(os.sep)[:-parts])
        top = os.path.join(self.import_root, name.partition(".")[0])
        # The start of the path of each file that counts as the project's own.
        self.package = os.path.join(top, "") if os.path.isdir(top) else self.file
        sys.path.insert(0, self.import_root)
        sys.dont_write_bytecode = True
        self.guard = Guard(self.root, self.package)
        if name in sys.modules:
            raise UnusableModule("has the name of a module that the test runner needs; rename it or leave it out")
        problem = in_child(self._try_import)
        if problem != "":
            raise UnusableModule(problem or "crashes the interpreter when imported; mend it or leave it out")
        with Trace(self.file) as self.import_trace:
            self.module = importlib.import_module(name)
        if os.path.realpath(getattr(self.module, "__file__", None) or "") != self.file:
            raise UnusableModule(f"is imported from somewhere other than {path}; check `src_path` and the set-up")
        self.source = read_source(self.file)
        self.tree = ast.parse(self.source)
        self.definitions = dict(definitions(self.tree.body))
        self.ruler = Ruler(self.file)
        self.project = [module for _, module in sorted(sys.modules.items()) if self._is_ours(module)]
        self.neighbours = self._neighbours()
        self.state = State(self.neighbours)
        self.live: dict[tuple[str, int, str], list[FunctionType]] = defaultdict(list)
        for each in gc.get_objects():
            if type(each) is FunctionType and (code := each.__code__).co_filename.startswith(self.package):
                self.live[code.co_filename, code.co_firstlineno, code.co_name].append(each)
        self._owners = {
            line: name
            for name, node in self.definitions.items()
            for line in range(first_line(node), (node.end_lineno or 0) + 1)
        }

    def function_at(self, line: int) -> str:
        return self._owners.get(abs(line), "")

    def _try_import(self) -> str:
        self.guard.mode = "import"
        error = attempt(lambda: importlib.import_module(self.name), _IMPORT_SECONDS)
        self.guard.mode = ""
        advice = 'move that into a function or under `if __name__ == "__main__":`'
        if self.guard.blocked or isinstance(error, Blocked):
            return f"has side effects on import: it {self.guard.blocked}; {advice}"
        if isinstance(error, SystemExit | TimedOut):
            what = "exits" if isinstance(error, SystemExit) else "does not finish"
            return f"has side effects on import: it {what}; {advice}"
        if error:
            cause = traceback.format_exception_only(error)[-1].strip()[:300]
            return f"cannot be imported ({cause}); mend it, or install what it needs with `setup_commands`"
        return ""

    def _is_ours(self, module: object) -> bool:
        return isinstance(module, ModuleType) and str(vars(module).get("__file__")).startswith(self.package)

    def _neighbours(self) -> list[ModuleType]:
        """The module, then those of the project that it draws on, nearest first."""
        found = [self.module]
        for module in found:
            for value in list(vars(module).values()):
                named = isinstance(value, FunctionType | type)
                home = sys.modules.get(value.__module__) if named else value
                if isinstance(home, ModuleType) and self._is_ours(home) and home not in found:
                    found.append(home)
        return found[:_MAX_NEIGHBOURS]


def read_source(file: str) -> str:
    with tokenize.open(file) as text:
        return text.read()


def first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))


def definitions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Functions and methods by dotted name. Nested functions count as part of the one around them."""
    for node in body:
        if isinstance(node, Definition):
            roles = [each.attr for each in node.decorator_list if isinstance(each, ast.Attribute)]
            role = next((f".{role}" for role in roles if role in ("setter", "deleter")), "")
            yield prefix + node.name + role, node
        elif isinstance(node, ast.ClassDef):
            yield from definitions(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.If | ast.Try):
            yield from definitions([*node.body, *node.orelse], prefix)
