"""Builds strings that a regular expression matches, to get behind checks of format."""

from __future__ import annotations

import functools
import importlib
import random
import string
import sys
import warnings
from typing import Any

_parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_PLAIN = string.ascii_lowercase * 2 + string.ascii_uppercase + string.digits + " _-.,:/+"
_CATEGORIES = {
    "CATEGORY_DIGIT": "00111223456789",
    "CATEGORY_SPACE": "   \t\n",
    "CATEGORY_WORD": string.ascii_lowercase + "ABZ019_",
    "CATEGORY_NOT_DIGIT": "abcXYZ -_.",
    "CATEGORY_NOT_SPACE": "abcXYZ019-_.",
    "CATEGORY_NOT_WORD": " -.,!/",
}


@functools.cache
def _parse(pattern: str, flags: int) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _parser.parse(pattern, flags)
    except Exception:
        return None


def sample(pattern: str, flags: int, rng: random.Random) -> str | None:
    """Mostly a match: assertions about what lies around are only guessed at."""
    tree = _parse(pattern, flags)
    # One appetite for the whole string, so that both the barest and the fullest forms turn up.
    return None if tree is None else _Sampler(rng, rng.choice((0.15, 0.5, 0.5, 0.9))).text(tree)[:200]


class _Sampler:
    def __init__(self, rng: random.Random, appetite: float) -> None:
        self._rng = rng
        self._appetite = appetite
        self._groups: dict[int, str] = {}

    def text(self, tree: Any) -> str:
        return "".join(self._piece(str(operation), argument) for operation, argument in tree)

    def _piece(self, operation: str, argument: Any) -> str:
        rng = self._rng
        if operation == "LITERAL":
            return chr(argument)
        if operation in ("ANY", "NOT_LITERAL"):
            return rng.choice(_PLAIN.replace(chr(argument or 0), ""))
        if operation == "IN":
            return self._member(argument)
        if operation == "BRANCH":
            return self.text(rng.choice(argument[1]))
        if operation == "SUBPATTERN":
            text = self._groups[argument[0]] = self.text(argument[3])
            return text
        if operation.endswith("_REPEAT"):
            least, most, body = argument
            count = least
            while count < min(most, least + 6) and rng.random() < (self._appetite if count == 0 else 0.4):
                count += 1
            return "".join(self.text(body) for _ in range(min(count, 64)))
        if operation == "GROUPREF":
            return self._groups.get(argument, "")
        if operation == "GROUPREF_EXISTS":
            return self.text(argument[1] if argument[0] in self._groups else argument[2] or [])
        if operation == "ATOMIC_GROUP" or (operation == "ASSERT" and rng.random() < 0.5):
            return self.text(argument if operation == "ATOMIC_GROUP" else argument[1])
        return ""

    def _member(self, items: Any) -> str:
        if str(items[0][0]) == "NEGATE":
            return self._rng.choice([each for each in _PLAIN + "!é" if not _holds(items[1:], each)] or "\0")
        operation, argument = self._rng.choice(items)
        if str(operation) == "RANGE":
            low, high = argument
            return chr(self._rng.choice((low, low + (low < high), high, self._rng.randint(low, high))))
        return chr(argument) if str(operation) == "LITERAL" else self._rng.choice(_CATEGORIES.get(str(argument), "a"))


def _holds(items: Any, character: str) -> bool:
    facts = {
        "DIGIT": character.isdigit(),
        "SPACE": character.isspace(),
        "WORD": character.isalnum() or character == "_",
    }
    for operation, argument in items:
        if str(operation) == "CATEGORY":
            if facts.get(str(argument).rpartition("_")[2]) != ("NOT" in str(argument)):
                return True
        elif ord(character) in (range(argument[0], argument[1] + 1) if str(operation) == "RANGE" else [argument]):
            return True
    return False
