"""What a request can leave set in Django for the tests that follow it, and the statement that puts each back."""

from __future__ import annotations

import sys
from contextlib import suppress

# The module, its function that reads the state, and the one that resets it.
_STATES = (
    ("django.urls", "get_script_prefix", "clear_script_prefix"),
    ("django.utils.translation", "get_language", "deactivate"),
    ("django.utils.timezone", "get_current_timezone_name", "deactivate"),
)


def read_django_state() -> dict[tuple[str, str], object]:
    """By the import and the call that reset it."""
    found = {}
    for module, read, reset in _STATES if "django.urls" in sys.modules else ():
        package, _, name = module.rpartition(".")
        with suppress(KeyError):  # the machine has no table of time zones
            found[f"from {package} import {name}", f"{name}.{reset}()"] = getattr(sys.modules[module], read)()
    return found
