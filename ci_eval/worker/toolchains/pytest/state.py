"""Notices what a test leaves behind in memory, and says under which names a later test could find it."""

from __future__ import annotations

import builtins
import gc
import locale
import logging
import os
import sys
import threading
from itertools import chain
from operator import is_
from types import FunctionType, ModuleType
from typing import Any

from .heap import Heap, as_read, contents, entries
from .objects import class_namespace, logger_settings, own_namespace
from .tables import State, of_process

_MISSING = object()
# Keeps apart the contents of neighbours when all are listed as one.
_FENCE = (_MISSING,)
_GROUP = 128
_PYTEST_SETS = frozenset(
    ("stdin", "stdout", "stderr", "last_type", "last_value", "last_traceback", "last_exc", "filters", "showwarning")
)


class StateWatcher:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._held: dict[int, list[Any]] = {}
        self._groups: list[_Group] = []
        self._known = 0
        self._spaces: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._hidden: dict[int, object] = {}
        self._modules: set[int] = set()
        self._loaded = len(sys.modules)
        self._process = process_state()
        self._remember()

    def changed_in_process(self) -> set[State]:
        """A name for each setting that has changed since the last call."""
        before, self._process = self._process, process_state()
        names: set[State] = {of_process("threads")} if threading.active_count() > 1 else set()
        if before != self._process:
            keys = before.keys() | self._process.keys()
            names |= {of_process(str(key)) for key in keys if before.get(key) != self._process.get(key)}
        return names

    def changed_in_objects(self) -> set[State]:
        """The names that lead to something that changed since the last call."""
        heap = self._heap
        names: set[State] = set()
        keys = [key for key, state in self._hidden.items() if heap.hidden[key](heap.objects[key]) != state]
        loaded, self._loaded = self._loaded, len(sys.modules)
        has_grown = loaded != self._loaded and heap.add_modules()
        for group in (group for group in self._groups if group.has_changed()):
            for key in map(id, group.things):
                if not _identical(now := _held_by(heap.objects[key]), self._held[key]):
                    keys.append(key)
                    self._held[key] = now
                    if type(heap.objects[key]) is not FunctionType:
                        heap.add(key, contents(heap.objects[key]))
            group.accept()
        for key, (space, before) in self._spaces.items():
            if not all(map(is_, list(space.values()), before.values())) or [*space] != [*before]:
                names |= self._compare_space(key, space, before, keys)
                self._spaces[key] = space, dict(space)
        if keys or has_grown or len(heap.objects) > self._known:
            self._remember()
        return names | heap.holders(keys)

    def accept(self, functions: list[FunctionType]) -> None:
        """Take these functions' new code as how things were."""
        self._held.update({id(each): _held_by(each) for each in functions if id(each) in self._held})

    def _compare_space(self, key: int, now: dict[str, Any], before: dict[str, Any], keys: list[int]) -> set[State]:
        every = {name for name, _ in entries(now) + entries(before)}
        changed = {name for name in every if now.get(name, _MISSING) is not before.get(name, _MISSING)}
        # Asking a class or a module for its annotations stores an empty dictionary of them.
        changed -= {"__annotations__"} - before.keys()
        if key in self._modules:
            for name in changed & now.keys():
                self._heap.add(name, [now[name]])
            return set(map(as_read, changed))
        if key in self._heap.namespaces:
            keys += [key] if changed else []
            self._heap.add(key, [now[name] for name in changed & now.keys()])
            return set()
        changed = {name for name in changed - _PYTEST_SETS if not isinstance(now.get(name), ModuleType)}
        # Other libraries fill private names and placeholders on first use, which only code that names them can tell.
        is_cache = {name: name[0] == "_" or before.get(name, _MISSING) is None for name in changed}
        return {name if is_cache[name] else of_process(name) for name in changed}

    def _remember(self) -> None:
        heap = self._heap
        fresh = heap.mutable[len(self._held) :]
        self._known = len(heap.objects)
        self._held.update({id(each): _held_by(each) for each in fresh})
        self._groups += [_Group(fresh[start : start + _GROUP]) for start in range(0, len(fresh), _GROUP)]
        self._modules.update(map(id, heap.modules.values()))
        self._hidden = {key: read(heap.objects[key]) for key, read in heap.hidden.items()}
        spaces = {id(space): space for space in heap.modules.values()} | heap.namespaces | foreign_spaces(heap)
        self._spaces.update({key: (space, dict(space)) for key, space in spaces.items() if key not in self._spaces})


class _Group:
    """One pass in C settles the usual case, that none of these objects changed."""

    def __init__(self, things: list[Any]) -> None:
        self.things = things
        self._fenced = list(chain.from_iterable((each, _FENCE) for each in things))
        self.accept()

    def accept(self) -> None:
        self._keys = [dict.keys(each) for each in self.things if _is_filled_dictionary(each)]
        self._contents = self._list_contents()

    def has_changed(self) -> bool:
        return not _identical(self._list_contents(), self._contents)

    def _list_contents(self) -> list[Any]:
        found = gc.get_referents(*self._fenced)
        found += chain.from_iterable(self._keys)
        return found


def foreign_spaces(heap: Heap) -> dict[int, dict[str, Any]]:
    """The namespaces of other libraries that the project's code could patch."""
    spaces = {id(builtins): vars(builtins)}
    for key, thing in heap.foreign.items():
        if not issubclass(type(thing), type):
            space = own_namespace(thing)
            spaces.update({key: space} if isinstance(space, dict) else {})
        elif thing.__flags__ & 1 << 9 and not thing.__flags__ & 1 << 8:  # written in Python
            spaces[key] = class_namespace(thing)
    return spaces


def process_state() -> dict[object, object]:
    decimal: Any = sys.modules.get("decimal")
    context = decimal.getcontext() if decimal else None
    os.umask(mask := os.umask(0o22))
    try:
        folder = os.getcwd()
    except OSError:
        folder = ""
    return {
        **getattr(os.environ, "_data", os.environ),
        **{f"logger {name}": settings for name, *settings in logger_settings()},
        "folder": folder,
        "imports": (list(sys.path), len(sys.meta_path)),
        "recursion": sys.getrecursionlimit(),
        "locale": locale.setlocale(locale.LC_ALL),
        "umask": mask,
        "garbage": gc.isenabled(),
        "logging": (logging.root.level, logging.root.manager.disable),
        "decimal": _settings_of(context)
        if context and _settings_of(context) != _settings_of(decimal.DefaultContext)
        else None,
    }


def _settings_of(context: Any) -> object:
    return context.prec, context.rounding, context.Emin, context.Emax, dict(context.traps)


def _is_filled_dictionary(thing: Any) -> bool:
    return issubclass(type(thing), dict) and dict.__len__(thing) > 0


def _held_by(thing: Any) -> list[Any]:
    found = gc.get_referents(thing)
    return [*found, *dict.keys(thing)] if issubclass(type(thing), dict) else found


def _identical(first: list[Any], second: list[Any]) -> bool:
    # Not `==`, which would run the project's code and miss a new object that equals the old.
    return len(first) == len(second) and all(map(is_, first, second))
