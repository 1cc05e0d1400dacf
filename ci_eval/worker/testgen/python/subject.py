"""The code under test, one module or a package: imported once, watched while it is, and then shared by every fork.

Its lines are numbered as if its files were joined, so that a package looks like one long module to the loop.
"""

from __future__ import annotations

import ast
import gc
import importlib
import os
import sys
import tokenize
import traceback
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ...toolchains.pytest.django_runner import begin_test_command
from .effects import Blocked, Guard
from .inspecting import inspectable_vars
from .limits import TimedOut, attempt, from_child
from .state import State
from .tracing import Arc, FileCoverage, ImportTrace

Definition = ast.FunctionDef | ast.AsyncFunctionDef

WEB_FRAMEWORKS = ("flask", "django", "fastapi")
_IMPORT_SECONDS = 30
_MAX_NEIGHBOURS = 12


class UnusableCode(Exception):
    """No module can be tested. Its argument has the reasons, as `CodeUnderTest.refused` would."""


class SourceFile:
    def __init__(self, name: str, file: str, offset: int) -> None:
        self.name = name
        self.file = file
        self.offset = offset  # what is added to the numbers of its lines
        self.module = sys.modules[name]
        self.source = read_source(file)
        self.tree = ast.parse(self.source)

    @cached_property
    def file_coverage(self) -> FileCoverage:
        return FileCoverage(self.file, self.offset)


class CodeUnderTest:
    def __init__(self, modules: Mapping[str, str], others: Mapping[str, str]) -> None:
        """Both hold paths by name. `others` are the rest of the package: ways in, which earn a test no credit."""
        self.root = os.path.realpath(".")
        self.top = os.path.realpath(os.environ.get("CI_EVAL_TOP", "."))  # of the repository, above any `workdir`
        paths = {name: os.path.realpath(path) for name, path in {**modules, **others}.items()}
        roots = {name: _import_root(name, file) for name, file in paths.items()}
        self.import_roots = list(dict.fromkeys(roots.values()))
        tops = {name: os.path.join(root, name.partition(".")[0]) for name, root in roots.items()}
        # The starts of the paths of the files that count as the project's own.
        self.package = tuple({os.path.join(top, "") if os.path.isdir(top) else paths[n] for n, top in tops.items()})
        sys.path[:0] = self.import_roots
        sys.dont_write_bytecode = True
        self.guard = Guard(self.top, self.package)
        # By name, what completes a sentence that starts with it.
        self.refused = self.try_imports({name: paths[name] for name in modules})
        names = [name for name in modules if name not in self.refused]
        if not names:
            raise UnusableCode(self.refused)
        offsets, end = {}, 0
        for name in (*names, *others):
            offsets[name] = end
            end += _count_lines(paths[name])
        self.offsets = {paths[name]: offsets[name] for name in names}  # of the files that are measured
        self.import_trace = ImportTrace(self.offsets)
        with self.guard.keeping_folders(), self.import_trace:
            top_names = dict.fromkeys(name.partition(".")[0] for name in names)
            self.tops = [_import(name) for name in top_names]
            self.always_imported = {name for name in names if name in sys.modules and len(self.tops) == 1}
            for name in names:
                importlib.import_module(name)
            self.measured = [SourceFile(name, paths[name], offsets[name]) for name in names]
            if len(names) == 1 and self._is_entered_directly(names[0]):
                others = {}
            unusable = self.try_imports({name: paths[name] for name in others})
            helpers = [name for name in others if name not in unusable and importlib.import_module(name)]
        self.files = [*self.measured, *(SourceFile(name, paths[name], offsets[name]) for name in helpers)]
        self.is_package = len(self.files) > 1
        self.names = {each.name for each in self.files}
        self.project = [module for _, module in sorted(sys.modules.items()) if self._is_ours(module)]
        self.neighbours = self.project if self.is_package else self._neighbours()
        self.live: dict[tuple[str, int, str], list[FunctionType]] = defaultdict(list)
        self.keep_state()
        self.find_live_functions()
        self._index()

    def find_live_functions(self) -> None:
        known = {each for functions in self.live.values() for each in functions}
        for each in gc.get_objects():
            is_new = type(each) is FunctionType and each not in known
            if is_new and (code := each.__code__).co_filename.startswith(self.package):
                self.live[code.co_filename, code.co_firstlineno, code.co_name].append(each)

    def keep_state(self) -> None:
        """Makes the code's present state the one that each test starts from."""
        self.state = State(self.neighbours, keeps_constants=self.is_package)

    def qualified(self, file: SourceFile, name: str) -> str:
        """The name of a function, which in a package starts with its module's and a colon."""
        return f"{file.name}:{name}" if self.is_package else name

    def function_at(self, line: int) -> str:
        return self._owners.get(abs(line), "")

    def function_of(self, code: CodeType) -> str:
        file = self._by_path.get(code.co_filename)
        return self.function_at(file.offset + code.co_firstlineno) if file else ""

    def file_at(self, line: int) -> SourceFile:
        return self.files[bisect_left(self._starts, abs(line)) - 1]

    def span(self, function: str) -> tuple[int, int]:
        node, offset = self.definitions[function], self.homes[function].offset
        return first_line(node) + offset, (node.end_lineno or 0) + offset

    def measure(self, arcs: Iterable[Arc]) -> tuple[set[int], set[Arc]]:
        """The lines and branches that coverage.py would count for these steps."""
        lines: set[int] = set()
        branches: set[Arc] = set()
        for arc in arcs:
            if arc not in self._translated:
                self._translated[arc] = self.file_at(arc[0]).file_coverage.translate(arc)
            more_lines, more_branches = self._translated[arc]
            lines |= more_lines
            branches |= more_branches
        return lines, branches

    def _index(self) -> None:
        self._starts = [each.offset for each in self.files]
        self._by_path = {each.file: each for each in self.files}
        self._translated: dict[Arc, tuple[set[int], set[Arc]]] = {}
        self.definitions: dict[str, Definition] = {}
        self.homes: dict[str, SourceFile] = {}
        for file in self.files:
            for local, node in definitions(file.tree.body):
                name = self.qualified(file, local)
                self.definitions[name], self.homes[name] = node, file
        spans = {name: self.span(name) for name in self.definitions}
        self._owners = {line: name for name, (first, last) in spans.items() for line in range(first, last + 1)}

    def _is_entered_directly(self, name: str) -> bool:
        """Whether users call this module themselves: its package offers it, or offers nothing."""
        offered = {value.__module__ for top in self.tops for value in self.exports(top).values()}
        return name in offered or not offered

    def exports(self, module: ModuleType) -> dict[str, Any]:
        """The project's functions, classes and callable objects that a module offers under public names."""
        return {
            name: value
            for name, value in inspectable_vars(module).items()
            if not name.startswith("_") and callable(value)
            if self._is_ours(sys.modules.get(str(getattr(value, "__module__", None))))
        }

    def try_imports(self, paths: Mapping[str, str]) -> dict[str, str]:
        """What is wrong with those that must not be imported here."""
        taken = "has the name of a module that the test runner needs; rename it or leave it out"
        problems = {name: taken for name in paths if name in sys.modules and not self._is_ours(sys.modules[name])}
        pending = [name for name in paths if name not in problems]
        while pending:
            answers = self._import_in_fork({name: paths[name] for name in pending})
            if len(answers) < len(pending) and not any(answers):
                answers.append("crashes the interpreter when imported; fix it or leave it out")
            problems |= {name: problem for name, problem in zip(pending, answers, strict=False) if problem}
            pending = pending[len(answers) :]
        return problems

    def _import_in_fork(self, paths: Mapping[str, str], may_make_files: bool = True) -> list[str]:
        """An import may make a file that is missing. A second one shows whether it would also write over one."""
        answers = list(from_child(partial(self._import_each, paths, may_make_files)))
        if may_make_files and any(has_made_file for _, has_made_file in answers):
            return self._import_in_fork(paths, may_make_files=False)
        return [problem for problem, _ in answers]

    def _import_each(self, paths: Mapping[str, str], may_make_files: bool) -> Iterator[tuple[str, bool]]:
        """Up to the first that fails, which may have left anything behind."""
        sys.settrace(None)
        self.guard.may_make_files = may_make_files
        for name, file in paths.items():
            yield (problem := self._try_import(name, file)), self.guard.has_made_file
            if problem:
                return

    def _try_import(self, name: str, file: str) -> str:
        self.guard.mode = "import"
        error = attempt(lambda: _import(name), _IMPORT_SECONDS)
        self.guard.mode = ""
        advice = 'move that into a function or under `if __name__ == "__main__":`'
        if self.guard.blocked or isinstance(error, Blocked):
            return f"has side effects on import: it {self.guard.blocked}; {advice}"
        if isinstance(error, SystemExit | TimedOut):
            what = "exits" if isinstance(error, SystemExit) else "does not finish"
            return f"has side effects on import: it {what}; {advice}"
        if error:
            cause = traceback.format_exception_only(error)[-1].strip()[:300]
            return f"cannot be imported ({cause}); fix it, or install what it needs with `setup_commands`"
        if os.path.realpath(getattr(sys.modules[name], "__file__", None) or "") != file:
            path = os.path.relpath(file, self.root)
            return f"is imported from somewhere other than {path}; check `src_path` and the set-up"
        return ""

    def _is_ours(self, module: object) -> bool:
        return isinstance(module, ModuleType) and str(vars(module).get("__file__")).startswith(self.package)

    def _neighbours(self) -> list[ModuleType]:
        """The module, then those of the project that it draws on, nearest first."""
        found = [self.files[0].module]
        for module in found:
            for value in inspectable_vars(module).values():
                named = isinstance(value, FunctionType | type)
                home = sys.modules.get(value.__module__) if named else value
                if isinstance(home, ModuleType) and self._is_ours(home) and home not in found:
                    found.append(home)
        return found[:_MAX_NEIGHBOURS]


@cache
def start_framework() -> None:
    """As pytest-django does before it imports a test. A project's models cannot be imported without it."""
    if "CI_EVAL_DJANGO" in os.environ:
        begin_test_command()
    if "DJANGO_SETTINGS_MODULE" in os.environ:
        importlib.import_module("django").setup()


def _import(name: str) -> ModuleType:
    start_framework()
    return importlib.import_module(name)


def _import_root(name: str, file: str) -> str:
    parts = name.count(".") + 1 + (os.path.basename(file) == "__init__.py")
    return os.path.join(os.sep, *file.split(os.sep)[:-parts])


def _count_lines(file: str) -> int:
    with open(file, encoding="latin-1") as text:
        return text.read().count("\n") + 1


def local_name(function: str) -> str:
    return function.rpartition(":")[2]


def read_source(file: str) -> str:
    with tokenize.open(file) as text:
        return text.read()


def first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))


def definitions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Functions and methods by dotted name. Nested functions count as part of the one around them."""
    for node in body:
        if isinstance(node, Definition) and node.name == "_":  # each one that a decorator registers has this name
            yield f"{prefix}_at_line_{node.lineno}", node
        elif isinstance(node, Definition):
            roles = [each.attr for each in node.decorator_list if isinstance(each, ast.Attribute)]
            role = next((f".{role}" for role in roles if role in ("setter", "deleter")), "")
            yield prefix + node.name + role, node
        elif isinstance(node, ast.ClassDef):
            yield from definitions(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.If | ast.Try):
            yield from definitions([*node.body, *node.orelse], prefix)
