"""What commits did to a Python project's files, as far as that can be told from their text."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from ci_eval.languages import is_test_file
from ci_eval.worker.toolchains.pytest.probes import (
    FUNCTIONS,
    Function,
    entry_probe,
    function_probe,
    has_docstring,
    outermost_functions,
)

# With these, code can find a function whose name it does not spell out.
NAME_LOOKUPS = frozenset(
    "getattr hasattr globals locals vars dir eval exec getmembers attrgetter methodcaller "  # noqa: SIM905
    "__dict__ __getattribute__ __globals__ f_globals".split()
)
# Python, pytest and unittest look for these in a module.
_HOOK = re.compile(r"(?i)__|pytest_|setup|teardown|load_tests")
_WITHOUT_EFFECT = (
    *(ast.arguments, ast.arg, ast.keyword, ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Load),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict, ast.UnaryOp, ast.unaryop, ast.BinOp, ast.operator),
)
_MARK = re.compile(r"pytest\.(mark\.\w+|param)")


class NotUnderstood(Exception):
    """The commits may have changed anything."""


@dataclass
class CommitChanges:
    """All that differs. Nothing else that an import runs or binds does."""

    paths: set[str] = field(default_factory=set)  # the files whose bytes differ
    bodies: dict[str, str] = field(default_factory=dict)  # the file of each function with another body, by its probe
    names: set[str] = field(default_factory=set)  # functions that a module gained or lost, and no other code names
    tests: set[str] = field(default_factory=set)  # test functions that are new, gone or edited
    entries: set[str] = field(default_factory=set)  # the reference run's probes for those functions, as they are now


def commit_changes(
    before: Mapping[str, bytes], now: Mapping[str, bytes], paths: Collection[str], tests: Collection[str]
) -> CommitChanges:
    """`paths` differ, and `before` has the Python files among them. `tests` are the names of test functions."""
    changes = CommitChanges(paths=set(paths))
    for path, data in before.items():
        try:
            _compare(path, ast.parse(data, "<lenient>"), ast.parse(now[path], "<lenient>"), tests, changes)
        except (SyntaxError, ValueError, RecursionError, MemoryError, SystemError) as error:
            raise NotUnderstood from error
    then = {**now, **before}
    code = [data for files in (before, now) for path, data in files.items() if path.endswith(".py")]
    # The side that has a function may call it, from functions that differ too. The side that lacks it must not.
    if any(_mentions(name, then.values()) and _mentions(name, now.values()) for name in changes.names):
        raise NotUnderstood
    if any(_mentions(name, code) for name in changes.tests):
        raise NotUnderstood
    return changes


def _mentions(name: str, files: Iterable[bytes]) -> bool:
    word = name.encode()
    return not name.isascii() or any(word in data and re.search(rb"(?<!def )\b%b\b" % word, data) for data in files)


def _compare(path: str, old: ast.Module, new: ast.Module, tests: Collection[str], changes: CommitChanges) -> None:
    """Takes out of both trees what it can account for, and the rest must then be the same."""
    was, now = _by_name(old), _by_name(new)
    left_out: list[Function] = []
    for name in was.keys() | now.keys():
        if [*map(ast.dump, was[name])] == [*map(ast.dump, now[name])]:
            continue
        functions = [*was[name], *now[name]]
        changes.entries |= {entry_probe(path, each) for each in now[name]}
        if is_test_file(path) and functions[0].name in tests:
            changes.tests.add(functions[0].name)
            left_out += functions
        elif was[name] and now[name]:
            changes.bodies[function_probe(path, name)] = path
            for each in functions:
                _empty_body(each)
        elif "." not in name and not _HOOK.match(name) and not is_test_file(path) and "conftest" not in path:
            changes.names.add(name)
            left_out += functions
    if not all(map(_only_binds_its_name, left_out)) or _dump(old, left_out) != _dump(new, left_out):
        raise NotUnderstood


def _by_name(tree: ast.Module) -> dict[str, list[Function]]:
    found = defaultdict(list)
    for name, function in outermost_functions(tree):
        found[name].append(function)
    return found


def _empty_body(function: Function) -> None:
    """What is left can be seen without running it: the docstring, and whether it is a generator."""
    inner = [node for statement in function.body for node in ast.walk(statement)]
    nested = {id(node) for each in inner if isinstance(each, (*FUNCTIONS, ast.Lambda)) for node in ast.walk(each)}
    yields = {id(node) in nested for node in inner if isinstance(node, ast.Yield | ast.YieldFrom)}
    function.body[has_docstring(function.body) :] = [ast.Expr(ast.Constant(each)) for each in sorted(yields)]


def _only_binds_its_name(function: Function) -> bool:
    marks = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
    nodes = (
        node for each in (function.args, function.returns, *function.decorator_list) if each for node in ast.walk(each)
    )
    evaluated = [node for node in nodes if not isinstance(node, _WITHOUT_EFFECT)]
    called = (node.func if isinstance(node, ast.Call) else node for node in evaluated)
    return all(_MARK.fullmatch(ast.unparse(each)) for each in (*marks, *called))


def _dump(tree: ast.Module, left_out: Collection[Function]) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef):
            node.body = [each for each in node.body if each not in left_out]
    return ast.dump(tree)


@lru_cache(maxsize=4096)
def reflecting_functions(source: bytes) -> frozenset[str]:
    """The outermost ones that may look a name up in a module. "" stands for the code outside their bodies."""
    if not NAME_LOOKUPS.intersection(re.findall(r"\w+", source.decode(errors="replace"))):
        return frozenset()
    try:
        tree = ast.parse(source, "<lenient>")
    except (SyntaxError, ValueError, RecursionError, MemoryError, SystemError):
        return frozenset([""])
    nodes = list(ast.walk(tree))
    harmless = {id(node.func) for node in nodes if isinstance(node, ast.Call) and _is_plain_lookup(node)}
    owners = {
        id(node): name for name, each in outermost_functions(tree) for line in each.body for node in ast.walk(line)
    }
    words = ((node, getattr(node, "id", None) or getattr(node, "attr", None)) for node in nodes)
    renamed = any(isinstance(node, ast.alias) and node.asname and node.name in NAME_LOOKUPS for node in nodes)
    found = (owners.get(id(node), "") for node, word in words if word in NAME_LOOKUPS and id(node) not in harmless)
    return frozenset([*found, *[""] * renamed])


def _is_plain_lookup(call: ast.Call) -> bool:
    if getattr(call.func, "id", "") not in ("getattr", "hasattr") or len(call.args) < 2:
        return False
    return isinstance(call.args[1], ast.Constant) or getattr(call.args[0], "id", "") in ("self", "cls")
