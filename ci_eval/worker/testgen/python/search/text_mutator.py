"""Varies texts in a language that the search does not know, with pieces of the docs and the code's own constants."""

from __future__ import annotations

import random
import re
import textwrap
from collections.abc import Sequence

from . import regexes
from .documents import MAX_TEXT
from .static_analysis import Clues, StaticAnalysis
from .values import Values

_TOKENS = re.compile(r"\w+|[ \t]+|.", re.DOTALL)
_PAIRS = [(pair[0], pair[1]) for pair in ("()", "()", "[]", "{}", '""', "''", "<>", "``")]
_GLUE = (" ", " ", " ", "", "", "\n", "\n\n", ", ")


class TextMutator:
    def __init__(self, analysis: StaticAnalysis, kept: Sequence[str], values: Values) -> None:
        self.clues: Clues | None = None
        self._sources = [each for each in analysis.texts if each]
        self._kept = kept
        self._values = values
        self._rng: random.Random = values.rng

    def passage(self) -> str:
        """A whole text: from the docs, or one that has done well."""
        rng, roll = self._rng, self._rng.random()
        if self.clues and self.clues.passages and roll < 0.3:
            return rng.choice(self.clues.passages)
        if self._kept and roll < 0.5:
            return rng.choice(self._kept)
        return rng.choice(rng.choice(self._sources)) if self._sources else self._values.string()

    def vary(self, text: str) -> str:
        rng = self._rng
        move = rng.choice((self._put_token,) * 5 + (self._splice, self._splice, self._change_lines, self._reshape))
        return move(text)[:MAX_TEXT] if text and rng.random() < 0.9 else self._values.mutate(text)

    def _token(self) -> str:
        rng, roll = self._rng, self._rng.random()
        guards = self.clues and self.clues.guards
        if guards and roll < 0.45 and (guards.strings or guards.patterns):
            index = rng.randrange(len(guards.strings) + 2 * len(guards.patterns))
            if index < len(guards.strings):
                return guards.strings[index]
            return regexes.sample(*rng.choice(guards.patterns), rng) or ""
        return self._values.token()

    def _put_token(self, text: str) -> str:
        rng, tokens = self._rng, _TOKENS.findall(text)
        new = self._token()
        while rng.random() < 0.35:
            new += rng.choice(_GLUE) + rng.choice((self._token(), self._token(), "a", "1", rng.choice(tokens)))
        line_ends = [place + step for place, token in enumerate(tokens) if token == "\n" for step in (0, 1)]
        place = rng.choice([0, len(tokens), *line_ends]) if rng.random() < 0.35 else rng.randint(0, len(tokens))
        if rng.random() < 0.25:
            tokens[place : place + 1] = [new]
        else:
            tokens.insert(place, rng.choice(_GLUE[:6]) * bool(place) + new + rng.choice(_GLUE[:6]))
        return "".join(tokens)

    def _splice(self, text: str) -> str:
        rng = self._rng
        tokens, donor = _TOKENS.findall(text), _TOKENS.findall(self.passage())
        start, place = rng.randint(0, len(donor)), rng.randint(0, len(tokens))
        piece = donor[start : start + rng.choice((2, 3, 5, 8, 14, 30))]
        if rng.random() < 0.3:
            return rng.choice(_GLUE).join(rng.sample((text, "".join(donor)), 2))
        tokens[place : place + rng.choice((0, 0, 1, 3))] = piece
        return "".join(tokens)

    def _change_lines(self, text: str) -> str:
        rng, lines = self._rng, text.split("\n")
        index, move = rng.randrange(len(lines)), rng.randrange(6)
        if move == 0:
            lines.insert(
                rng.randint(0, len(lines)), lines[index] if rng.random() < 0.5 else self._put_token(lines[index] or "a")
            )
        elif move == 1:
            lines.insert(index + rng.randrange(2), "")
        elif move == 2:
            prefix = rng.choice(("    ", "  ", "\t", f"{self._token()} "))
            lines[index:] = [textwrap.indent("\n".join(lines[index:]), prefix)]
        elif move == 3:
            lines[index] = rng.choice(("    ", " ", "\t")) + lines[index]
        else:
            donor = self.passage().split("\n")
            start = rng.randrange(len(donor))
            place = rng.randint(0, len(lines))
            lines[place:place] = donor[start : start + rng.choice((1, 1, 2, 4))]
        return "\n".join(lines)

    def _reshape(self, text: str) -> str:
        rng, tokens = self._rng, _TOKENS.findall(text)
        start = rng.randrange(len(tokens))
        end, move = start + rng.choice((1, 2, 3, 5, 9)), rng.randrange(5)
        piece = tokens[start:end]
        if move == 0:
            opening, closing = rng.choice(_PAIRS) if rng.random() < 0.6 else (self._token(),) * 2
            tokens[start:end] = [opening, *piece, closing]
        elif move == 1:
            tokens[start:end] = [*piece, rng.choice(_GLUE)] * rng.choice((1, 1, 2, 8)) + piece
        elif move == 2:
            del tokens[start + 1 :]
        else:
            del tokens[start:end]
        return "".join(tokens)
