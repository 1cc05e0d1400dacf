"""A name that nothing else has."""

from __future__ import annotations

from collections.abc import Container
from itertools import chain, count


def unused_name(name: str, taken: Container[str], separator: str = "-", suffix: str = "") -> str:
    """The name as it is, or else numbered from 2. Either way it ends with `suffix`."""
    numbered = chain([name], (f"{name}{separator}{number}" for number in count(2)))
    return next(each + suffix for each in numbered if each + suffix not in taken)
