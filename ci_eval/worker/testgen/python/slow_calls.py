"""Keeps the results of what an application's fixtures work out anew for every test. For good, so only in a fork."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any


def _by_value(*arguments: Any, **keywords: Any) -> Hashable:
    values = (*arguments, *keywords.values())
    return tuple(keywords), *(bytes(each) if isinstance(each, bytearray | memoryview) else each for each in values)


def _by_file(
    environment: Any, source: Any, name: Any = None, filename: Any = None, *rest: Any, **flags: Any
) -> Hashable:
    """As Jinja's own cache of bytecode does. Each test's application has a new environment."""
    return source, name, filename or environment, rest, repr(flags)


# With one salt in each process, a password is hashed once. The hashes are real, so one in a fixture still matches.
_SLOW_CALLS: dict[str, dict[str, Callable[..., Hashable]]] = {
    "hashlib": dict.fromkeys(("scrypt", "pbkdf2_hmac"), _by_value),
    "werkzeug.security": {"gen_salt": _by_value},
    "django.contrib.auth.hashers": {"get_random_string": _by_value},
    "bcrypt": dict.fromkeys(("gensalt", "hashpw", "checkpw"), _by_value),
    "argon2.low_level": dict.fromkeys(("hash_secret", "verify_secret"), _by_value),
    "argon2:PasswordHasher": dict.fromkeys(("hash", "verify"), _by_value),
    "passlib.context:CryptContext": dict.fromkeys(("hash", "verify"), _by_value),
    "jinja2:Environment": {"compile": _by_file},
}
_replaced: set[str] = set()


def keep_slow_results() -> None:
    """In the libraries that have been imported so far."""
    for place, keys in _SLOW_CALLS.items():
        module, _, cls = place.partition(":")
        if module in sys.modules and place not in _replaced:
            _replaced.add(place)
            owner = getattr(sys.modules[module], cls) if cls else sys.modules[module]
            for name in filter(functools.partial(hasattr, owner), keys):
                setattr(owner, name, _kept(getattr(owner, name), keys[name]))


def _kept(function: Callable[..., Any], key_of: Callable[..., Hashable]) -> Callable[..., Any]:
    results: dict[Hashable, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if (key := key_of(*arguments, **keywords)) not in results:
            results[key] = function(*arguments, **keywords)
        return results[key]

    return call
