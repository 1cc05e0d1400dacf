"""The names that a test's code mentions, which are the only ways for it to get at anything that outlives it."""

from __future__ import annotations

import dis
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .heap import Heap, Sources
from .libraries import is_library
from .probes import probes_in
from .selection import REFLECTION
from .tables import EVERYTHING, Owner, State, Unnamed

# Mentioned by code that imports such a library inside a function.
LIBRARY = Unnamed(Owner.PROCESS, "library")
_WORD = re.compile(r"[^\W\d]\w*")
_REFLECTION_ON_MODULES = frozenset(("vars", "dir", "getattr", "hasattr", "__dict__", "__all__", "testmod"))
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
# pytest calls these for a test unasked.
_IMPLIED = ("setup_function", "teardown_function", "setup_module", "teardown_module", "setUpModule", "tearDownModule")


def roots_of(items: Sequence[Any]) -> dict[State, list[object]]:
    """What pytest hands to each test."""
    roots: dict[State, list[object]] = {}
    for index, item in enumerate(items):
        things = [getattr(item, "cls", None) or getattr(item, "function", None)]
        things += getattr(getattr(item, "callspec", None), "params", {}).values()
        things += item.iter_markers()
        definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
        fixtures = (each.func for overrides in definitions.values() for each in overrides)
        things += (each for each in fixtures if not str(getattr(each, "__module__", "")).startswith("_pytest"))
        if doctest := getattr(item, "dtest", None):
            things += (each.source + each.want for each in doctest.examples)
        roots[Unnamed(Owner.TEST, str(index))] = things
    return roots


class Mentions:
    """Probes show which of the source's functions a test entered. Test code has none, and is followed by name."""

    def __init__(self, heap: Heap, sources: Sources, items: Sequence[Any]) -> None:
        self._heap, self._sources = heap, sources
        self.source_imports_library = False
        spaces = heap.modules.values()
        self._module_names = {
            name
            for space in spaces
            for name, value in space.items()
            if issubclass(type(value), ModuleType) and id(value) not in heap.foreign
        } | heap.packages
        self._by_probe: dict[str, frozenset[State]] = {}
        self._by_name: dict[State, set[State]] = defaultdict(set)
        self._by_test: list[set[State]] = []
        tests = set()
        for index, item in enumerate(items):
            names: set[State] = {Unnamed(Owner.TEST, str(index)), *getattr(item, "fixturenames", ()), *_IMPLIED}
            for function in _unwrapped(getattr(item, "function", None)):
                tests.add(id(function))
                names |= self.of_code(function.__code__)
            if doctest := getattr(item, "dtest", None):
                words = set(_WORD.findall(" ".join(each.source for each in doctest.examples)))
                names |= words | ({EVERYTHING} if words & (REFLECTION | _REFLECTION_ON_MODULES) else set())
            elif not hasattr(item, "function"):  # a plugin's own kind of test
                names.add(EVERYTHING)
            self._by_test.append(names | _words(heap.roots[Unnamed(Owner.TEST, str(index))]))
        for function in heap.functions:
            if sources.find(function.__globals__.get("__file__")) and not probes_in(function.__code__):
                names = self.of_code(function.__code__)
                for holder in [function.__name__] if id(function) in tests else heap.holders([id(function)]):
                    self._by_name[holder] |= names
        # Whoever takes a module out of a list, an object or a test's parameters can read any of its globals.
        own = (key for key, thing in heap.objects.items() if type(thing) is ModuleType and key not in heap.foreign)
        for parent in {parent for key in own for parent in heap.parents[key] if not isinstance(parent, str)}:
            for holder in heap.holders([parent]) if isinstance(parent, int) else [parent]:
                self._by_name[holder].add(EVERYTHING)

    def add_probed(self, module: CodeType) -> None:
        for code in _nested(module):
            if probes := probes_in(code):
                self._by_probe[probes[0]] = names = frozenset(self.of_code(code))
                self.source_imports_library |= LIBRARY in names

    def of_code(self, code: CodeType) -> set[State]:
        names: set[State] = set()
        for each in _nested(code, unprobed_only=True):
            # `from . import x` has an empty name.
            names.update(word for name in each.co_names if name and name[0] != "@" for word in name.split("."))
            names |= _words(each.co_consts)
        if names & REFLECTION or (names & self._module_names and any(map(self._hands_on_module, _nested(code)))):
            names.add(EVERYTHING)
        if any(is_library(name, self._heap) for each in _nested(code, unprobed_only=True) for name in _imports(each)):
            names.add(LIBRARY)
        return names

    def of_test(self, index: int, probes: Iterable[str]) -> set[State]:
        names = self._by_test[index].union(*(self._by_probe.get(probe, ()) for probe in probes))
        waiting: list[State] = [EVERYTHING, *(names & self._by_name.keys())]
        while waiting:
            fresh = self._by_name.get(waiting.pop(), set()) - names
            names |= fresh
            waiting += fresh
        return names

    def _hands_on_module(self, code: CodeType) -> bool:
        """Whether the code does more with one of the project's modules than take an attribute that it names."""
        steps = [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
        # A variable or an attribute may have a module's name by chance.
        is_suspect = not _REFLECTION_ON_MODULES.isdisjoint(code.co_names)
        may_be_local = is_suspect or any(each.opname == "IMPORT_NAME" for each in steps)
        is_module = False
        for step, following in pairwise(steps):
            name = step.argval[-1] if type(step.argval) is tuple and step.argval else step.argval
            if step.opname in _ATTRIBUTE:
                may_be_module = is_module or is_suspect
            else:
                is_variable = "LOAD" in step.opname and step.opname != "LOAD_CONST"
                may_be_module = step.opname in ("LOAD_GLOBAL", "LOAD_NAME") or (is_variable and may_be_local)
            is_module = may_be_module and type(name) is str and name in self._module_names
            if is_module and (following.opname not in _ATTRIBUTE or following.argval in _REFLECTION_ON_MODULES):
                return True
        return False


def _imports(code: CodeType) -> Iterator[str]:
    """The modules that it imports by their full names."""
    if _IMPORT_NAME in code.co_code[::2]:
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for level, step in zip(steps, steps[2:], strict=False):
            if step.opcode == _IMPORT_NAME and not level.argval:
                yield step.argval


def _words(constants: Iterable[object]) -> set[str]:
    """Text can name things too: for `getattr`, `mock.patch` or `eval`. Long text is documentation."""
    words = set()
    for each in constants:
        if type(each) is str and len(each) < 120:
            words.update(_WORD.findall(each))
        elif type(each) is tuple or type(each) is frozenset:
            words |= _words(each)
    return words


def _nested(code: CodeType, *, unprobed_only: bool = False) -> list[CodeType]:
    found = [code]
    for each in found:
        inner = (constant for constant in each.co_consts if isinstance(constant, CodeType))
        found += (constant for constant in inner if not (unprobed_only and probes_in(constant)))
    return found


def _unwrapped(function: Any) -> Iterator[FunctionType]:
    function = getattr(function, "__func__", function)
    for _ in range(100):
        if type(function) is FunctionType:
            yield function
        if (function := getattr(function, "__wrapped__", None)) is None:
            return
