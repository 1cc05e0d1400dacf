"""Draws arguments, and mutates single values."""

from __future__ import annotations

import math
import random
import re
from typing import Any

from . import regexes
from .constants import Constants

_WORDS = ("apple", "Hello World", "foo_bar", "FooBar", "a-b-c", "abc", "ABC", "a", "x1", "a b", "a.b", "a,b", "user_id")
_NUMERALS = ("0", "1", "2", "7", "10", "42", "-1", "1.5", "007", "100", "2024")
_EDGE_STRINGS = (
    "",
    " ",
    " a ",
    "\n",
    "a\nb",
    "\t",
    "é",
    "Ünï cödé",
    "日本",
    "_",
    "-",
    "0",
    "a" * 40,
    "A",
    "X",
    "\\",
    "'",
)
_CHARACTERS = "abcxyzABCXYZ0129 _-.,:;/+=*#@!?%&()[]{}<>\"'\\\n\té"
_SMALL = (0, 1, 2, 3, 4, 5, 7, 10, 12, -1, -2, 42, 100)
_EDGE_NUMBERS = (0, 1, -1, 2, 9, 10, 11, 59, 60, 99, 100, 101, 127, 128, 255, 256, 999, 1000, 1001, 1024, 10**6)
_FRACTIONS = (0.0, 0.5, 1.0, 1.5, -0.5, -1.5, 0.1, 2.25, 3.14159, 0.001, 99.99, 1234.5678)
_EDGE_FLOATS = (math.inf, -math.inf, math.nan, 1e-9, 1e18, 0.999999)
_RUNS = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
# How often each source of values is used: constants of the function, of the project, plain values, edges, wide ones.
STYLES = {
    "mixed": (5, 2, 4, 2, 1),
    "boundary": (6, 1, 1, 5, 0.5),
    "examples": (6, 3, 4, 0.5, 0.2),
    "wide": (3, 2, 2, 2, 5),
}


class Values:
    def __init__(self, rng: random.Random, project: Constants, style: str) -> None:
        self.rng = rng
        self.near = self.project = project
        self._weights = STYLES.get(style, STYLES["mixed"])

    def integer(self) -> int:
        number = self.number()
        return int(number) if math.isfinite(number) else 0

    def real(self) -> float:
        roll = self.rng.random()
        if roll < 0.04:
            return self.rng.choice(_EDGE_FLOATS)
        return self.rng.choice(_FRACTIONS) if roll < 0.5 else self.number() + self.rng.choice((0.0, 0.0, 0.5, -0.25))

    def number(self) -> int | float:
        rng, source = self.rng, self._source()
        if source < 2 and (numbers := (self.near, self.project)[source].numbers):
            return rng.choice(numbers) + rng.choice((0, 0, 0, 1, -1))
        if source == 4:
            return rng.choice((1, 1, 1, -1)) * rng.randrange(10 ** rng.choice((1, 2, 2, 3, 4, 5, 7, 10, 13)))
        return rng.choice(_EDGE_NUMBERS if source == 3 else _SMALL)

    def string(self) -> str:
        rng = self.rng
        text = self.token()
        while rng.random() < 0.2:
            text += rng.choice(("", "", " ", self.token()[:1])) + self.token()
        return text[:200]

    def token(self) -> str:
        rng, source = self.rng, self._source()
        if source < 2:
            pool = (self.near, self.project)[source]
            if pool.patterns and (not pool.strings or rng.random() < 0.55):
                return regexes.sample(*rng.choice(pool.patterns), rng) or ""
            if pool.strings:
                return rng.choice(pool.strings)
        if source == 4:
            return "".join(rng.choices(_CHARACTERS, k=rng.choice((1, 1, 2, 3, 5, 9))))
        return rng.choice(_EDGE_STRINGS if source == 3 else _WORDS if rng.random() < 0.7 else _NUMERALS)

    def mutate(self, value: Any) -> Any:
        """A neighbour of the same type."""
        rng = self.rng
        if type(value) is bool:
            return not value
        if type(value) is str:
            return self._twist_text(value)[:200]
        if type(value) is bytes:
            return self._twist_text(value.decode("latin-1"))[:200].encode("latin-1", "replace")
        if type(value) is int:
            near = (value + 1, value - 1, value + 1, value - 1, -value, value * 2, value // 2, value * 10, 0, 1)
            return rng.choice(near) if rng.random() < 0.65 and abs(value) < 10**30 else self.integer()
        if type(value) is float and math.isfinite(value):
            near_floats = (value + 1, value - 1, -value, value * 10, value / 2, value + 0.5, value - 0.01, value // 1)
            return round(rng.choice(near_floats), 9) if rng.random() < 0.65 else self.real()
        return self.real() if type(value) is float else value

    def _twist_text(self, text: str) -> str:
        rng = self.rng
        runs = _RUNS.findall(text)
        move = rng.randrange(12) if runs else 0
        index = rng.randrange(len(runs) or 1)
        if move == 0:
            return self.string()
        if move == 1:
            return text + self.token() if rng.random() < 0.5 else self.token() + text
        if move == 2:
            return rng.choice((str.upper, str.lower, str.title, str.swapcase, str.strip))(text)
        if move == 3:
            cut = rng.randrange(len(text))
            return rng.choice((text[:cut], text[cut:], text[:cut] + text[cut + 1 :]))
        if move == 4:
            cut = rng.randrange(len(text) + 1)
            return text[:cut] + rng.choice(_CHARACTERS) + text[cut:]
        if move == 5:
            runs.insert(index, self.token())
        elif move == 6:
            del runs[index : index + rng.choice((1, 2))]
        elif move == 7:
            runs[index:index] = runs[index : index + rng.choice((1, 2, 3))]
        elif move == 8:
            runs[index] = runs[index].swapcase() if runs[index].isalpha() else self.token()
        elif digits := [place for place, run in enumerate(runs) if run.isdecimal() and len(run) < 20]:
            place = rng.choice(digits)
            number = str(abs(self.mutate(int(runs[place]))))
            runs[place] = rng.choice((number, number.zfill(len(runs[place])), number, "0", f"{number}.5"))
        else:
            runs[index] = self.token()
        return "".join(runs)

    def _source(self) -> int:
        return self.rng.choices(range(5), self._weights)[0]
