"""What can be learnt of an object without running any of the project's code."""

from __future__ import annotations

import functools
import gc
import itertools
import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from types import BuiltinFunctionType
from typing import Any

_HEAP_TYPE = 1 << 9


class Nature(Enum):
    VALUE = "never changes, and its repr says all"
    FIXED = "never changes, but holds other objects"
    HOLDER = "all its state is the objects that it holds"
    OUTSIDE = "belongs to the interpreter or to pytest"
    OPAQUE = "has state that cannot be seen"


# By the name of the type that lays the object out in memory.
_NATURES = {
    name: nature
    for nature, names in {
        Nature.VALUE: "NoneType ellipsis NotImplementedType bool int float complex str bytes range Decimal Pattern "
        "date time datetime timedelta timezone ZoneInfo Struct",
        Nature.FIXED: "tuple frozenset slice method builtin_function_or_method builtin_method method-wrapper "
        "mappingproxy method_descriptor wrapper_descriptor classmethod_descriptor getset_descriptor "
        "member_descriptor _tuplegetter itemgetter attrgetter methodcaller GenericAlias UnionType dict_keys "
        "dict_values dict_items ReferenceType TypeVar ParamSpec TypeVarTuple TypeAliasType tzinfo "
        "_lru_list_elem _localdummy",
        Nature.HOLDER: "object dict list set deque OrderedDict defaultdict cell property classmethod staticmethod "
        "partial SimpleNamespace _local BaseException",
        Nature.OUTSIDE: "module frame traceback _abc_data code ufunc",
    }.items()
    for name in names.split()
}
_PYTEST_VALUES = ("_pytest.mark", "_pytest.python_api", "_pytest.approx", "_pytest.raises")
_HIDDEN_STATE: dict[str, Callable[[Any, Any], object]] = {
    "_lru_cache_wrapper": lambda base, cache: tuple(base.cache_info(cache)),
    "count": lambda base, counter: itertools.count.__repr__(counter),
    "Random": lambda base, generator: hash(base.getstate(generator)),
    "lock": lambda base, lock: base.locked(lock),
    "RLock": lambda base, lock: base._is_owned(lock),
    "StringIO": lambda base, file: file.closed or (base.getvalue(file), base.tell(file)),
    "BytesIO": lambda base, file: file.closed or (base.getvalue(file), base.tell(file)),
    "bytearray": lambda base, data: zlib.crc32(data),
    "array": lambda base, data: zlib.crc32(data),
    "ContextVar": lambda base, variable: id(variable.get(None)),
}


def classify(kind: type) -> tuple[Nature, Callable[[Any], object] | None]:
    """The nature of a class's instances, and how to read the state that they keep out of the collector's sight."""
    module = str(type.__getattribute__(kind, "__module__"))
    if module.startswith(("_pytest.", "pluggy.")) and not module.startswith(_PYTEST_VALUES):
        # A fixture's definition leads to its function. All else of pytest's leads to the whole session.
        return (Nature.FIXED if kind.__name__ == "FixtureFunctionDefinition" else Nature.OUTSIDE), None
    if issubclass(kind, logging.Logger):
        return Nature.OUTSIDE, _logger_state
    base = native_base(kind)
    if base.__name__ in _HIDDEN_STATE:
        return Nature.HOLDER, functools.partial(_HIDDEN_STATE[base.__name__], base)
    nature = Nature.HOLDER if issubclass(kind, BaseException) else _NATURES.get(base.__name__, Nature.OPAQUE)
    if nature in (Nature.VALUE, Nature.FIXED) and base is not kind and kind.__dictoffset__:
        return Nature.HOLDER, None
    return nature, None


def native_base(kind: type) -> type:
    """The nearest class that is written in C."""
    while kind.__flags__ & _HEAP_TYPE and kind.__base__ and not _is_native(kind):
        kind = kind.__base__
    return kind


def _is_native(kind: type) -> bool:
    constructor = vars(kind).get("__new__")
    if isinstance(constructor, BuiltinFunctionType) and constructor.__self__ is kind:
        return True
    return bool(kind.__flags__ & 1 << 8) and kind.__name__ != "Generic"  # Py_TPFLAGS_IMMUTABLETYPE


def class_namespace(kind: type) -> dict[str, Any]:
    namespace: dict[str, Any] = gc.get_referents(type.__dict__["__dict__"].__get__(kind))[0]
    return namespace


def own_namespace(thing: Any) -> object:
    """Asking makes Python build the dictionary, so that a later request does not look like a change."""
    with suppress(Exception):
        return object.__getattribute__(thing, "__dict__")
    return None


def is_standard_stream(thing: object) -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr, sys.__stdin__, sys.__stdout__, sys.__stderr__)
    return any(thing is each for each in streams)


def logger_settings() -> list[tuple[object, ...]]:
    """Any test can get at a logger by its name. One with no settings is as good as absent."""
    loggers = (each for _, each in sorted(logging.root.manager.loggerDict.items()) if isinstance(each, logging.Logger))
    return [state for state in map(_logger_state, loggers) if state[1:] != (logging.NOTSET, False, True, [], 0)]


def _logger_state(logger: logging.Logger) -> tuple[object, ...]:
    handlers = [type(each).__name__ for each in logger.handlers if not type(each).__module__.startswith("_pytest")]
    return logger.name, logger.level, logger.disabled, logger.propagate, handlers, len(logger.filters)
