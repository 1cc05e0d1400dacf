"""Works out from two texts of a file what kind of change an answer is. Runs no code, so the host uses it too."""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum
from importlib.util import decode_source
from types import CodeType
from typing import Any

from .probes import FUNCTIONS, entry_probe
from .syntax import declarations, descend, differing, first_line, only_binds, same, standard_submodules

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# Python 3.11 can raise SystemError when two threads parse at once.
_UNDECIDED = (RecursionError, MemoryError, SystemError)


class ChangeKind(Enum):
    SAME = "the same syntax tree"
    BROKEN = "does not compile"
    BODY = "statements inside one function, whose new code can take the place of the old"
    DEFINITION = "what some names of the module are bound to"
    ANYTHING = "anything else"


@dataclass(frozen=True)
class CodeChange:
    kind: ChangeKind
    error: str = ""
    probes: tuple[str, ...] = ()  # the changed statements cannot run unless one of these fires
    words: frozenset[str] = frozenset()  # all that the new lines mention
    codes: tuple[CodeType, ...] = ()  # the new code of the changed function and of those around it


def compare(original: bytes, changed: bytes, path: str) -> CodeChange:
    # A filter by module leaves other threads alone, which `catch_warnings` would not.
    warnings.filterwarnings("error", module="<strict>")
    warnings.filterwarnings("ignore", module="<lenient>")
    try:
        old = _read(original)
    except (SyntaxError, ValueError, *_UNDECIDED):
        return CodeChange(ChangeKind.ANYTHING)
    try:
        lines = decode_source(changed).split("\n")
        words = re.findall(r"\w+", " ".join(Counter(lines) - Counter(old.lines)))
        return replace(_compare(old, lines, path), words=frozenset(words))
    except (SyntaxError, ValueError) as error:
        return CodeChange(ChangeKind.BROKEN, describe_error(error))
    except _UNDECIDED:
        return CodeChange(ChangeKind.ANYTHING)


def describe_error(error: Exception) -> str:
    return f"{error.msg} (line {error.lineno})" if isinstance(error, SyntaxError) else str(error)


@dataclass(frozen=True)
class _Original:
    lines: list[str]
    starts: list[int]  # the lines, from 0, on which a statement of the module begins
    flags: int
    preamble: int  # the lines up to the last import from `__future__`


@functools.lru_cache(maxsize=256)
def _read(source: bytes) -> _Original:
    text = decode_source(source)
    body = ast.parse(text, "<lenient>").body
    futures = [each for each in body if isinstance(each, ast.ImportFrom) and each.module == "__future__"]
    is_lazy = any(alias.name == "annotations" for each in futures for alias in each.names)
    starts = [first_line(each) - 1 for each in body if not each.col_offset]
    flags = __future__.annotations.compiler_flag if is_lazy else 0
    return _Original(text.split("\n"), starts, flags, futures[-1].lineno if futures else 0)


def _compare(old: _Original, lines: list[str], path: str) -> CodeChange:
    # Only the statements around the changed lines are parsed, as a large file takes longer than its tests.
    head = _shared(old.lines, lines)
    tail = _shared(old.lines[head:][::-1], lines[head:][::-1])
    start = max((each for each in old.starts if each < head), default=0)
    stop = min((each for each in old.starts if each >= len(old.lines) - tail and each > start), default=len(old.lines))
    flags, added = old.flags, len(lines) - len(old.lines)
    if start < old.preamble or any("__future__" in line for line in lines[start : stop + added]):
        start, stop, flags = 0, len(old.lines), 0
    try:
        new_tree, new_code = _compile(lines, start, stop + added, flags)
        old_tree, old_code = _compile(old.lines, start, stop, flags)
    except SyntaxError:
        compile("\n" * start + "\n".join(lines[start:]), "<lenient>", "exec", flags, dont_inherit=True)
        return CodeChange(ChangeKind.ANYTHING)  # it draws a warning, or reaches into the statements after it
    if same(old_tree.body, new_tree.body):
        return CodeChange(ChangeKind.SAME)

    old_part, new_part = differing(old_tree.body, new_tree.body)
    # A warm process has these loaded already, so `xml.dom` would work there without its import.
    has_imports = any("import" in line for line in old.lines[start:stop])
    if has_imports and standard_submodules(old_part) - standard_submodules(new_part):
        return CodeChange(ChangeKind.ANYTHING)
    functions, new_function, probe = descend(old_tree.body, new_tree.body, path)
    if not functions or new_function is None:
        inner = (each for top in old_part for each in ast.walk(top) if isinstance(each, FUNCTIONS))
        is_plain = all(map(only_binds, (*old_part, *new_part)))
        entries = tuple(entry_probe(path, each) for each in inner)
        return CodeChange(ChangeKind.DEFINITION if is_plain else ChangeKind.ANYTHING, probes=entries)

    before, after = _codes_of(functions, old_code), _codes_of(functions, new_code)
    entry = entry_probe(path, functions[-1])
    # Code that was optimised away, a function that stops being a generator, a finaliser that any test may set off.
    if not before or not after or before[-1].co_flags & _RESUMABLE != after[-1].co_flags & _RESUMABLE:
        return CodeChange(ChangeKind.DEFINITION, probes=(entry,))
    if functions[-1].name == "__del__":
        return CodeChange(ChangeKind.DEFINITION, probes=(entry,))
    # Binding a name changes its meaning all over the function, and a generator may resume in another test.
    is_local = _variables(before[-1]) == _variables(after[-1]) and not before[-1].co_flags & _RESUMABLE
    is_local = is_local and declarations(functions[-1]) == declarations(new_function)
    probes = (probe,) if is_local else (probe, entry)
    if lost := set(before[-1].co_freevars) - _variables(after[-1]) - {*after[-1].co_freevars}:
        # A function can only take code with the same closure, so dead code mentions what the answer does not.
        new_function.body += ast.parse(f"if 0: {', '.join(sorted(lost))}").body
        after = _codes_of(functions, compile(new_tree, "<lenient>", "exec", flags, dont_inherit=True))
    return CodeChange(ChangeKind.BODY, probes=probes, codes=after)


def _shared(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))


def _compile(lines: list[str], start: int, stop: int, flags: int) -> tuple[ast.Module, CodeType]:
    text = "\n" * start + "\n".join(lines[start:stop]) + ("\n" if stop < len(lines) else "")
    tree = ast.parse(text, "<strict>")
    return tree, compile(tree, "<strict>", "exec", flags, dont_inherit=True)


def _codes_of(functions: list[Any], module: CodeType) -> tuple[CodeType, ...]:
    found = [module]
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    by_place = {(code.co_name, code.co_firstlineno): code for code in found}
    places = [(each.name, first_line(each)) for each in functions]
    return tuple(by_place[place] for place in places) if all(place in by_place for place in places) else ()


def _variables(code: CodeType) -> set[str]:
    return {*code.co_varnames, *code.co_cellvars}
