"""Hashes what importing and collecting made, name by name, so that two processes can tell which names differ."""

from __future__ import annotations

import abc
import atexit
import copyreg
import sys
import zlib
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from .heap import Heap, as_read, entries
from .objects import class_namespace, own_namespace, value_text
from .selection import EVERYTHING
from .state import foreign_spaces, process_state

# Hashes are None where the state cannot be seen, and such a name always counts as changed.
Imprint = dict[str, "int | None"]
_CONTAINERS = (dict, list, set)


def take_imprint(heap: Heap) -> Imprint:
    hasher = _Hasher(heap)
    imprint: Imprint = {}
    for module, space in heap.modules.items():
        imprint.update({f"{module} {name}": hasher.deep(value) for name, value in entries(space)})
    for name, things in heap.roots.items():
        hashes = tuple(map(hasher.deep, things))
        imprint[f" {name}"] = None if None in hashes else hash(str(hashes))
    imprint[f" {EVERYTHING}"] = hash(repr(_surroundings(heap)))
    return imprint


def changed_names(before: Imprint, after: Imprint) -> set[str]:
    changed = (key for key in before.keys() | after.keys() if before.get(key) is None or before[key] != after.get(key))
    return {as_read(key.partition(" ")[2]) for key in changed}


class _Hasher:
    """`hash` of text is the same in both processes, as they are forks of one."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._opaque = set(map(id, heap.opaque))
        self._shallow: dict[int, tuple[int, list[int]]] = {}
        self._deep: dict[int, int | None] = {}

    def deep(self, thing: Any) -> int | None:
        key = id(thing)
        if key not in self._heap.objects:
            return hash(value_text(thing))
        if key not in self._deep:
            places, order, parts = {key: 0}, [key], []
            for each in order:
                own, children = self._shallow.get(each) or self._describe(each)
                parts.append(own)
                for child in children:
                    if child not in places:
                        places[child] = len(order)
                        order.append(child)
                    parts.append(places[child])
            self._deep[key] = hash(tuple(parts)) if self._opaque.isdisjoint(places) else None
        return self._deep[key]

    def _describe(self, key: int) -> tuple[int, list[int]]:
        heap = self._heap
        thing, children = heap.objects[key], heap.children[key]
        parts: list[object] = [_label(thing)]
        parts += ["" if id(each) in heap.objects else value_text(each) for each in children]
        if type(thing) is FunctionType:
            parts += [_hash_code(thing.__code__), str(thing.__module__), value_text(thing.__doc__)]
        elif type(thing) is CodeType:
            parts.append(_hash_code(thing))
        elif type(thing) in _CONTAINERS:
            parts.append(len(heap.parents[key]))  # tells one shared list from two equal ones
        elif key in heap.hidden:
            parts.append(repr(heap.hidden[key](thing)))
        self._shallow[key] = hash(tuple(parts)), [id(each) for each in children if id(each) in heap.objects]
        return self._shallow[key]


def _label(thing: Any) -> str:
    kind = type(thing)
    if kind is FunctionType or kind is BuiltinFunctionType:
        return f"{thing.__module__}.{thing.__qualname__} {thing.__name__}"
    if issubclass(kind, type):
        return f"class {class_namespace(thing).get('__module__')} {type.__getattribute__(thing, '__qualname__')}"
    if issubclass(kind, ModuleType):
        space: Any = own_namespace(thing)
        return f"module {space.get('__name__')}"
    if kind.__name__.endswith(("_descriptor", "method-wrapper")) and kind.__module__ == "builtins":
        return str(thing.__qualname__)
    return f"{type.__getattribute__(kind, '__qualname__')} {value_text(thing)}"


def _hash_code(code: CodeType) -> int:
    """Leaves out line numbers, which an answer of several lines moves for the rest of its file."""
    constants = tuple(_hash_code(each) if isinstance(each, CodeType) else _constant(each) for each in code.co_consts)
    names = (code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    shape = (code.co_flags, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    return hash((zlib.crc32(code.co_code), getattr(code, "co_exceptiontable", b""), constants, names, shape))


def _constant(value: object) -> str:
    return hex(value) if type(value) is int else repr(value)


def _surroundings(heap: Heap) -> object:
    """What an import can do to the process and to other libraries."""
    patched = set()
    for space in foreign_spaces(heap).values():
        for name, value in list(space.items()):
            if id(value) in heap.objects and id(value) not in heap.foreign and type(value) is FunctionType:
                is_ours = value.__module__ in heap.modules
                patched.update([(name, _hash_code(value.__code__))] if is_ours else [])
            elif type(value) in (bool, int, str) and name[0] != "_" and not name.isupper():
                patched.add((name, hash(value)))
            elif type(value) in _CONTAINERS and "cache" not in name and value is not sys.modules:
                patched.add((name, len(value)))
    registered = (abc.get_cache_token(), atexit._ncallbacks(), len(copyreg.dispatch_table))
    return process_state(), registered, sorted(patched), len(vars(sys.modules["builtins"]))
