"""A long list in a message."""

from __future__ import annotations

from collections.abc import Sequence


def first_few(items: Sequence[str], most: int) -> str:
    """As in "a, b and 3 more"."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")
