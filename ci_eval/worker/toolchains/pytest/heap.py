"""The objects that outlive a test, and the names through which code can get at each."""

from __future__ import annotations

import gc
import os
import random
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from .objects import Nature, class_namespace, classify, is_standard_stream, own_namespace
from .tables import EVERYTHING, State

# Entries that the interpreter, unittest or pytest keep for themselves in modules and classes.
BOOKKEEPING = frozenset(
    "__builtins__ __loader__ __spec__ __cached__ __warningregistry__ __slotnames__ __firstlineno__ "  # noqa: SIM905
    "@py_builtins @pytest_ar _abc_impl _class_cleanups _classSetupFailed tearDown_exceptions".split()
)
_SCALARS = frozenset((type(None), bool, int, float, str, bytes))
_MAX_OBJECTS = 200_000
_SEEDED = random.random.__self__  # type: ignore[attr-defined]  # anew for each test


class TooLarge(Exception):
    """Following so many objects would take longer than running every test."""


class Sources:
    """The project's Python files, whatever link they are reached through."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.root = os.getcwd()
        self.paths = {os.path.realpath(path): path for path in paths}
        self._names = {os.path.basename(path) for path in self.paths}
        self._known: dict[str, str | None] = {}

    def find(self, filename: object) -> str | None:
        """The path from the project's root, if the file is one of the project's."""
        if not isinstance(filename, str) or filename.rpartition("/")[2] not in self._names:
            return None
        if filename not in self._known or not os.path.isabs(filename):
            self._known[filename] = self.paths.get(os.path.realpath(filename))
        return self._known[filename]


def loaded_modules() -> dict[str, dict[str, Any]]:
    spaces = ((name, own_namespace(module)) for name, module in list(sys.modules.items()))
    return {name: space for name, space in spaces if isinstance(space, dict)}


class Heap:
    def __init__(self, sources: Sources, roots: Mapping[State, Iterable[object]]) -> None:
        self._sources = sources
        self.modules: dict[str, dict[str, Any]] = {}
        self.packages: set[str] = set()  # the first parts of those names
        self.objects: dict[int, Any] = {}
        self.children: dict[int, list[Any]] = {}
        self.parents: dict[int, list[int | State]] = {}
        self.mutable: list[Any] = []
        self.namespaces: dict[int, dict[str, Any]] = {}  # of the project's classes, by the class
        self.hidden: dict[int, Callable[[Any], object]] = {}
        self.opaque: list[Any] = []
        self.functions: list[FunctionType] = []
        self.foreign: dict[int, Any] = {}  # other modules and classes that the project refers to
        self._module_spaces: set[int] = set()
        self._natures: dict[int, tuple[Nature, Callable[[Any], object] | None]] = {}
        self.roots = {name: list(things) for name, things in roots.items()}
        self.add_modules()
        for root, things in self.roots.items():
            self.add(root, things)

    def add_modules(self) -> bool:
        """Takes in the project's modules that were imported since the last call, and says if there were any."""
        loaded = loaded_modules()
        self._module_spaces.update(map(id, loaded.values()))
        ours = {name: space for name, space in loaded.items() if self._sources.find(space.get("__file__"))}
        fresh = {name: space for name, space in ours.items() if self.modules.get(name) is not space}
        self.modules.update(fresh)
        self.packages.update(name.partition(".")[0] for name in fresh)
        for space in fresh.values():
            for name, value in entries(space):
                self.add(name, [value])
        return bool(fresh)

    def add(self, parent: int | State, things: Iterable[Any]) -> None:
        waiting = [(parent, things)]
        objects, parents = self.objects, self.parents
        while waiting:
            parent, things = waiting.pop()
            for thing in things:
                if type(thing) in _SCALARS if type(type(thing)) is type else False:
                    continue
                key = id(thing)
                if key in objects:
                    parents[key].append(parent)
                else:
                    objects[key], parents[key] = thing, [parent]
                    self.children[key] = children = self._open(thing, key)
                    waiting.append((key, children))
            if len(objects) > _MAX_OBJECTS:
                raise TooLarge

    def holders(self, keys: Iterable[int]) -> set[State]:
        """The names from which any of these objects can be reached."""
        seen: set[int | State] = set(keys)
        waiting = list(seen)
        while waiting:
            key = waiting.pop()
            if isinstance(key, int):
                fresh = set(self.parents[key]) - seen
                seen |= fresh
                waiting += fresh
        return {as_read(each) if isinstance(each, str) else each for each in seen if not isinstance(each, int)}

    def _open(self, thing: Any, key: int) -> list[Any]:
        kind = type(thing)
        if kind is FunctionType:
            self.functions.append(thing)
            if thing.__defaults__ or thing.__kwdefaults__:
                self.mutable.append(thing)
            return [*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__, vars(thing), *_hints(thing)]
        if issubclass(kind, type):
            return self._open_class(thing, key)
        if thing is _SEEDED:
            return []
        if id(kind) not in self._natures:
            self._natures[id(kind)] = classify(kind)
        nature, hidden = self._natures[id(kind)]
        if hidden:
            self.hidden[key] = hidden
        if issubclass(kind, ModuleType) and not any(own_namespace(thing) is each for each in self.modules.values()):
            self.foreign[key] = thing
        if nature is Nature.OUTSIDE or key in self._module_spaces:
            return []
        if nature is Nature.OPAQUE:
            if is_standard_stream(thing):
                return []
            self.opaque.append(thing)
        if kind.__dictoffset__:
            own_namespace(thing)
        if nature is Nature.HOLDER:
            self.mutable.append(thing)
        return contents(thing)

    def _open_class(self, kind: type, key: int) -> list[Any]:
        namespace = class_namespace(kind)
        module = namespace.get("__module__", "builtins")
        is_local = "<locals>" in type.__getattribute__(kind, "__qualname__")
        if not is_local and isinstance(module, str) and module in sys.modules and module not in self.modules:
            self.foreign[key] = kind
            return []
        self.namespaces[key] = namespace
        bases = type.__getattribute__(kind, "__bases__")
        return [type(kind), *bases, *(each for entry in entries(namespace) for each in entry)]


def contents(thing: Any) -> list[Any]:
    found = gc.get_referents(thing)
    if issubclass(type(thing), dict):
        found += dict.keys(thing)  # the collector leaves out keys that are text
    elif issubclass(type(thing), weakref.ref):
        found.append(weakref.ref.__call__(thing))
    return found


def entries(namespace: dict[str, Any]) -> list[tuple[str, Any]]:
    return [entry for entry in list(namespace.items()) if entry[0] not in BOOKKEEPING and isinstance(entry[0], str)]


def as_read(name: str) -> State:
    """Python and pytest look some names up in a module unasked, so that no test need mention them."""
    return EVERYTHING if name in ("__getattr__", "__dir__", "__path__") or name.startswith("pytest_") else name


def _hints(function: FunctionType) -> list[Any]:
    # From Python 3.14, asking for annotations runs code.
    return (
        [function.__annotations__ or None] if sys.version_info < (3, 14) else [getattr(function, "__annotate__", None)]
    )
