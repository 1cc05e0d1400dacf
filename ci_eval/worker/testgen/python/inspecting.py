"""Keeps objects that raise when they are looked at, such as a proxy with nothing behind it yet, out of the analysis."""

from __future__ import annotations

import inspect
import sys
from typing import Any

# What `isinstance`, `inspect` and the naming of an object ask it for.
_ASKED = ("__class__", "__dict__", "__module__", "__name__", "__qualname__", "__wrapped__")


def is_inspectable(value: object) -> bool:
    try:
        for name in _ASKED:
            getattr(value, name, None)
    except Exception:
        return False
    return True


def inspectable_vars(owner: object) -> dict[str, Any]:
    return {name: value for name, value in list(vars(owner).items()) if is_inspectable(value)}


def signature_of(target: Any) -> inspect.Signature:
    """From Python 3.14 a hint is evaluated when it is asked for, and it may name what only type checkers import."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(target, annotation_format=annotationlib.Format.STRING)
    return inspect.signature(target)


def look_up(module: object, name: str) -> Any:
    """None also if the module makes its names on demand and fails to, as for want of an optional dependency."""
    try:
        value = getattr(module, name)
    except Exception:
        return None
    return value if is_inspectable(value) else None
