"""Puts a module's globals and caches back as they were after import, so that many calls can share one process."""

from __future__ import annotations

import copy
import functools
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

_CONTAINERS = (dict, list, set, deque, bytearray)
_CACHED = type(functools.lru_cache(len))
_MAX_COMPARED = 500  # larger tables are watched by their length alone
_MAX_DEPTH = 3
_ABSENT = object()

# A module's name and the dotted path of something in it.
Place = tuple[str, str]


class State:
    def __init__(self, modules: Sequence[ModuleType]) -> None:
        self._names = {module.__name__ for module in modules}
        self._seen: set[int] = set()
        self._caches: list[Any] = []
        self._owners: list[tuple[Any, Any, dict[str, Any], Place]] = []
        self._containers: list[tuple[Any, Any, Place]] = []
        for module in modules:
            vars(module).setdefault("__warningregistry__", {})
            self._watch_owner(module, (module.__name__, ""))

    def restore(self) -> set[Place]:
        """Returns what had changed."""
        changed = set()
        for cache in self._caches:
            cache.cache_clear()
        for owner, live, saved, (module, prefix) in self._owners:
            if _differs(live, saved):
                for name in {*live, *saved}:
                    now = live.get(name, _ABSENT)
                    if isinstance(now, ModuleType) or name.startswith("__"):  # a late import, or Python's own notes
                        saved[name] = now
                    elif now is not saved.get(name, _ABSENT):
                        changed.add((module, prefix + name))
                        with suppress(Exception):
                            setattr(owner, name, saved[name]) if name in saved else delattr(owner, name)
        for live, saved, place in self._containers:
            if len(live) != len(saved) or (len(saved) <= _MAX_COMPARED and _differs(live, saved)):
                changed.add(place)
                live.clear()
                live.update(saved) if isinstance(live, dict | set) else live.extend(saved)
        return changed

    def _watch_owner(self, owner: Any, place: Place) -> None:
        self._owners.append((owner, vars(owner), dict(vars(owner)), place))
        for name, value in list(vars(owner).items()):
            if not name.startswith("__"):
                self._watch(value, (place[0], place[1] + name), 0)

    def _watch(self, value: Any, place: Place, depth: int) -> None:
        if id(value) in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(id(value))
        kind = type(value)
        if kind in (staticmethod, classmethod):
            self._watch(value.__func__, place, depth + 1)
        elif kind is _CACHED:
            self._caches.append(value)
        elif issubclass(kind, type):
            if value.__module__ in self._names and not depth:
                self._watch_owner(value, (place[0], place[1] + "."))
        elif issubclass(kind, _CONTAINERS) and kind.__module__ in ("builtins", "collections"):
            self._containers.append((value, copy.copy(value), place))
            if len(value) <= 20:
                for item in list(value.values() if isinstance(value, dict) else value):
                    self._watch(item, place, depth + 1)
        elif kind.__module__ in self._names and hasattr(value, "__dict__"):
            self._watch(vars(value), place, depth + 1)
        elif kind.__name__ == "function":
            # A default or a closure can hold a home-made cache.
            with suppress(ValueError):
                for held in (*(value.__defaults__ or ()), *(cell.cell_contents for cell in value.__closure__ or ())):
                    self._watch(held, (place[0], "cache"), depth + 1)


def _differs(live: Any, saved: Any) -> bool:
    try:
        return bool(live != saved)
    except Exception:
        return True
