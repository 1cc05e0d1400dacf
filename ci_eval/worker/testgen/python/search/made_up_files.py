"""Paths for a call to take, with the files and folders that the test makes behind them."""

from __future__ import annotations

import re

from .expressions import Expr, literal
from .kinds import FILE_NAME, FILE_TEXT, ValueKind
from .static_analysis import StaticAnalysis
from .text_mutator import TextMutator
from .values import Values

_NAME = re.compile(r"[\w{}-]*\.[a-z]{1,5}")
_WORD = re.compile(r"[\w{}-]{2,30}")
_PLAIN_NAMES = ("data.txt", "notes", "a.json", "a.py", "inner/b.txt")


class FileGenerator:
    def __init__(self, analysis: StaticAnalysis, values: Values, texts: TextMutator) -> None:
        self._values, self._texts, self._rng = values, texts, values.rng
        self._names = [each for each in analysis.constants.strings if _NAME.fullmatch(each)]

    def draw(self, kind: ValueKind) -> Expr:
        rng = self._rng
        if kind == FILE_NAME:
            return literal(self._name())
        if kind == FILE_TEXT:
            return self._text()
        if (roll := rng.random()) < 0.2:
            return literal(rng.choice((self._name(), ".")))
        if roll < 0.6:
            return Expr("call", "make_file", (literal(self._name()), self._text()), ("name", "text"))
        files = tuple(each for _ in range(rng.randrange(4)) for each in (literal(self._name()), self._text()))
        return Expr("call", "make_folder", (literal("folder"), Expr("dict", None, files)), ("name", "files"))

    def _name(self) -> str:
        """Mostly one that the code mentions, or has the suffix or the words that it looks for."""
        rng, near = self._rng, self._values.near.strings
        words = [each for each in near if _WORD.fullmatch(each)]
        joined = ["".join(rng.sample(words, min(len(words), rng.randint(1, 3))))] if words else []
        pools = ([each for each in near if _NAME.fullmatch(each)],) * 2 + (self._names, joined, _PLAIN_NAMES)
        name: str = rng.choice(rng.choice([each for each in pools if each]))
        return f"a{name}" if name.startswith(".") and rng.random() < 0.8 else name

    def _text(self) -> Expr:
        rng, values = self._rng, self._values
        if (roll := rng.random()) < 0.3:
            keys = [literal(rng.choice(values.near.strings or ["a"])) for _ in range(rng.randrange(3))]
            items = (each for key in keys for each in (key, rng.choice((literal(values.string()), Expr("dict")))))
            return Expr("call", "json.dumps", (Expr("dict", None, tuple(items)),), ("data",))
        return literal(self._texts.passage() if roll < 0.75 else values.string())
