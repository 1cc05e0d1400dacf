"""Work that tests leave to the standard library on first use, done once in the warm process and not in each fork."""

from __future__ import annotations

import importlib
import re
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress

from .heap import Sources, loaded_modules

# Importing these prints, opens a browser, or reads the streams that pytest replaces.
_INERT = sys.stdlib_module_names - {"this", "antigravity", "__main__", "idlelib", "tkinter", "readline", "distutils"}
_MAX_PATTERN_CHARACTERS = 2000


def standard_modules(sources: Sources) -> list[str]:
    """Those that are loaded now, unless the project has a module of the same name."""
    ours = (name for name, space in loaded_modules().items() if sources.find(space.get("__file__")))
    inert = _INERT - {name.partition(".")[0] for name in ours}
    return [name for name in sys.modules if name.partition(".")[0] in inert]


def compiled_patterns() -> list[tuple[str, int]]:
    keys = [key[1:] for key in getattr(re, "_cache", ()) if key[0] is str]
    return [(text, int(flags)) for text, flags in keys if text.isascii() and len(text) <= _MAX_PATTERN_CHARACTERS]


def import_all(names: Iterable[str]) -> None:
    for name in names:
        with suppress(Exception):
            importlib.import_module(name)


def preload(modules: Iterable[str], patterns: Iterable[tuple[str, int]]) -> None:
    # What warns is left undone, as a test may expect the warning.
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        import_all(modules)
        for text, flags in patterns:
            with suppress(Exception):
                re.compile(text, flags)
