"""Tells which other libraries may keep state that nothing here can watch."""

from __future__ import annotations

import sys
from types import ModuleType

from .heap import Heap
from .objects import class_namespace, own_namespace

# These keep nothing from one test for the next; or only what state.py and effects.py watch, or pytest puts back.
_STATELESS = frozenset(
    """__future__ abc argparse array ast base64 binascii bisect builtins bz2 cmath collections colorsys configparser
    contextlib contextvars copy dataclasses datetime decimal difflib dis doctest email encodings enum errno fnmatch
    fractions frozen_importlib frozen_importlib_external functools genericpath glob graphlib gzip hashlib heapq hmac
    html importlib inspect io ipaddress itertools json keyword linecache locale logging lzma math mock numbers operator
    os pathlib pickle platform pluggy posix posixpath pprint pytest queue random re reprlib secrets shlex shutil sre
    stat statistics string struct subprocess sys tempfile textwrap thread threading time token tokenize tomllib
    traceback types typing typing_extensions unicodedata unittest uuid warnings weakref weakrefset
    collections_abc zipfile zlib""".split()  # noqa: SIM905
)


def is_library(module: object, heap: Heap) -> bool:
    """Whether the module of this name is neither the project's nor known to be harmless."""
    top = str(module).partition(".")[0]
    return top.lstrip("_") not in _STATELESS and top not in _STATELESS and top not in heap.packages


def library_objects(heap: Heap) -> list[int]:
    """The ids of such libraries' modules, classes and functions that the project holds."""
    homes = {id(each): each.__globals__.get("__name__", "builtins") for each in heap.functions}
    for key, thing in heap.foreign.items():
        is_module = issubclass(type(thing), ModuleType)
        space = own_namespace(thing) if is_module else class_namespace(thing)
        homes[key] = space.get("__name__" if is_module else "__module__", "builtins") if isinstance(space, dict) else ""
    # Generated code, as of a named tuple, has a home that is no module.
    return [key for key, home in homes.items() if str(home) in sys.modules and is_library(home, heap)]
