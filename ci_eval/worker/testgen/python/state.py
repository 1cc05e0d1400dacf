"""Puts a module's globals and caches back as they were after import, so that many calls can share one process."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import filterfalse
from types import ModuleType
from typing import Any

from .inspecting import is_inspectable

_CONTAINERS = (dict, list, set, deque, bytearray)
_CACHED = type(functools.lru_cache(len))
_MAX_COMPARED = 500  # larger tables are watched by their length alone
_MAX_DEPTH = 3
_GROUP = 16
_TAKES_ANY = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_ABSENT = object()
_CACHE = re.compile("cache|memo(?!s|ry)", re.IGNORECASE)

# A module's name and the dotted path of something in it.
Place = tuple[str, str]


class State:
    def __init__(self, modules: Sequence[ModuleType], *, keeps_constants: bool = False) -> None:
        """With `keeps_constants`, a cached function that takes no arguments keeps its one result."""
        self._keeps_constants = keeps_constants
        self._names = {module.__name__ for module in modules}
        self._seen: set[int] = set()
        self._attributes: set[int] = set()  # of the dictionaries that are objects' own
        self._caches: list[Any] = []
        self._context: dict[ContextVar[Any], Any] = {}
        self._owners: list[tuple[Any, Any, dict[str, Any], Place]] = []
        self._containers: list[tuple[Any, Any, Place]] = []
        for module in modules:
            vars(module).setdefault("__warningregistry__", {})
            self._watch_owner(module, (module.__name__, ""))
        small = [each for each in self._containers if len(each[1]) <= _MAX_COMPARED]
        self._large = [each for each in self._containers if len(each[1]) > _MAX_COMPARED]
        # In groups, since one comparison of two lists is several times as fast as a loop over their items.
        self._groups: list[tuple[list[Any], list[Any], Sequence[Any], Any]] = [
            ([each[-3] for each in some], [each[-2] for each in some], some, fix)
            for watched, fix in ((self._owners, _fix_owner), (small, self._fix_container))
            for some in (watched[start : start + _GROUP] for start in range(0, len(watched), _GROUP))
        ]

    def restore(self) -> set[Place]:
        """Returns what had changed."""
        changed: set[Place] = set()
        for cache in self._caches:
            cache.cache_clear()
        for live, saved, watched, fix in self._groups:
            for each in watched if _differs(live, saved) else ():
                if _differs(each[-3], each[-2]):
                    changed.update(fix(*each))
        for container in self._large:
            if len(container[0]) != len(container[1]):
                changed.update(self._fix_container(*container))
        return changed

    def has_set_context(self) -> bool:
        """Whether one of the modules' context variables has another value here than after import."""
        return any(variable.get(_ABSENT) is not value for variable, value in self._context.items())

    def lasting(self, changed: Iterable[Place]) -> set[Place]:
        """Those that another test could see, and that so need a fixture."""
        return {place for place in changed if not (is_cache(place) or self._is_filled_on_demand(place))}

    def _is_filled_on_demand(self, place: Place) -> bool:
        """Whether it is private and starts out empty, as a cache or a shared instance does."""
        name = place[1].rpartition(".")[2]
        value = self._saved_beside(place).get(name)
        return name.startswith("_") and (value is None or (issubclass(type(value), _CONTAINERS) and not value))

    def starts_unset(self, place: Place) -> bool:
        """Whether its module or class has no such name of its own after import."""
        return place[1].rpartition(".")[2] not in self._saved_beside(place)

    def copy_deeply(self, places: Iterable[Place]) -> None:
        """As a test's fixture would. `restore` undoes it."""
        for module, dotted in filterfalse(self.starts_unset, places):
            *path, name = dotted.split(".")
            owner = functools.reduce(getattr, path, sys.modules[module])
            setattr(owner, name, copy.deepcopy(getattr(owner, name)))

    def _saved_beside(self, place: Place) -> dict[str, Any]:
        module, owner = place[0], place[1].rpartition(".")[0]
        return next((saved for _, _, saved, at in self._owners if at == (module, owner and f"{owner}.")), {})

    def _watch_owner(self, owner: Any, place: Place) -> None:
        self._owners.append((owner, vars(owner), dict(vars(owner)), place))
        for name, value in list(vars(owner).items()):
            if not name.startswith("__"):
                self._watch(value, (place[0], place[1] + name), 0)

    def _fix_container(self, live: Any, saved: Any, place: Place) -> list[Place]:
        # An attribute that an object makes when it is first asked for changes nothing that a test could see.
        is_lazy = id(live) in self._attributes and all(live.get(name, _ABSENT) is saved[name] for name in saved)
        live.clear()
        live.update(saved) if isinstance(live, dict | set) else live.extend(saved)
        return [] if is_lazy else [place]

    def _watch(self, value: Any, place: Place, depth: int) -> None:
        if id(value) in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(id(value))
        kind = type(value)
        if kind in (staticmethod, classmethod):
            self._watch(value.__func__, place, depth + 1)
        elif kind is ContextVar:
            self._context[value] = value.get(_ABSENT)
        elif kind is _CACHED:
            code = getattr(value.__wrapped__, "__code__", None)
            if not (self._keeps_constants and code and not code.co_argcount and not code.co_flags & _TAKES_ANY):
                self._caches.append(value)
        elif issubclass(kind, type):
            if value.__module__ in self._names and not depth:
                self._watch_owner(value, (place[0], place[1] + "."))
        elif issubclass(kind, _CONTAINERS) and kind.__module__ in ("builtins", "collections"):
            self._containers.append((value, copy.copy(value), place))
            if len(value) <= 20:
                for item in list(value.values() if isinstance(value, dict) else value):
                    self._watch(item, place, depth + 1)
        elif kind.__module__ in self._names and is_inspectable(value) and hasattr(value, "__dict__"):
            self._attributes.add(id(vars(value)))
            self._watch(vars(value), place, depth + 1)
        elif kind.__name__ == "function":
            # A default or a closure can hold a home-made cache.
            with suppress(ValueError):
                for held in (*(value.__defaults__ or ()), *(cell.cell_contents for cell in value.__closure__ or ())):
                    self._watch(held, (place[0], "cache"), depth + 1)


def is_cache(place: Place) -> bool:
    return bool(_CACHE.search(place[1]))


def _fix_owner(owner: Any, live: Any, saved: dict[str, Any], place: Place) -> list[Place]:
    changed = []
    for name in {*live, *saved}:
        now = live.get(name, _ABSENT)
        if issubclass(type(now), ModuleType) or name.startswith("__"):  # a late import, or Python's own notes
            saved[name] = now
        elif now is not saved.get(name, _ABSENT):
            changed.append((place[0], place[1] + name))
            with suppress(Exception):
                setattr(owner, name, saved[name]) if name in saved else delattr(owner, name)
    return changed


def _differs(live: Any, saved: Any) -> bool:
    try:
        return bool(live != saved)
    except Exception:
        return True
