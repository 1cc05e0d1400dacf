"""Continues a text from the places in it that resemble its end.

Every place votes for the token that stands there. Its vote grows with the match between the tokens before it and
those before the cursor, so the longest match leads and shorter ones are the back-off. A mismatch only fades a match,
which lets a line be copied from one that differs in a name. Rare tokens and near places count for more.
"""

from __future__ import annotations

import keyword
import random
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

# Part of the cache key: raise it with any edit that alters a reply.
VERSION = 2

_TOKEN = re.compile(r"\r?\n[ \t]*| ?\w+| ?[^\w\s]|\s")
_MAX_TOKENS = 200_000  # only the end of a longer text is read
_MEMORY = 24  # a match this far back has faded to nothing
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

# A search around these, on lines of Python's standard library, found none that did better on other files.
_FADE = 0.75  # what is left of a match one token later
_SAME_TOKEN = 2.0
_RARITY = 0.5
_SAME_SHAPE = 1.5
_UNBROKEN = 2.0  # times the square root of the length of the exact match
_NEARNESS = 0.7
_OPEN_BRACKET = 0.1  # the odds of a line ending inside brackets that it opened


def tokenize(text: str) -> list[str]:
    """Joined, the tokens are the text."""
    return _TOKEN.findall(text)


def continue_tokens(tokens: Sequence[str], temperature: float, chance: random.Random) -> Iterator[str]:
    """Pieces of text, until the match that is being copied runs into the cursor."""
    tokens = list(tokens[-_MAX_TOKENS:])
    # The cursor may stand inside a token, so the last one is only the start of whatever is chosen first.
    begun = tokens.pop() if tokens else ""
    if not tokens:
        return
    voters = _Voters(["\n", *tokens] if "\n" in tokens else tokens)  # the first line has a start like any other
    fits = np.array([word.startswith(begun) for word in voters.words])
    if not fits.any():
        voters.advance(begun)
        begun, fits = "", ~fits
    while True:
        votes = voters.count() * fits
        if not votes.any():
            return
        if temperature > 0:
            odds = (votes / votes.max()) ** (1 / max(temperature, 1e-3))
            word = chance.choices(voters.words, odds.tolist())[0]
        else:
            word = voters.words[int(votes.argmax())]
        if piece := word[len(begun) :]:
            yield piece
        voters.advance(word)
        if voters.reached_cursor():
            return
        begun, fits = "", np.ones_like(fits)


def _bare(token: str) -> str:
    return "\n" if "\n" in token else token.strip()


def _shape(token: str) -> str:
    bare = _bare(token)
    return "name" if bare.isidentifier() and not keyword.iskeyword(bare) else "number" if bare.isdigit() else bare


class _Voters:
    """One for each place in the text, and one for the cursor."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.words = list(dict.fromkeys(tokens))
        index = {word: number for number, word in enumerate(self.words)}
        self._text = np.array([index[token] for token in tokens])
        self._bares = np.array([_bare(word)[:64] for word in self.words])
        self._shapes = np.array([_shape(word)[:64] for word in self.words])
        self._similarity: dict[str, NDArray[np.float64]] = {}
        self._nearness = -_NEARNESS * np.log(np.arange(len(tokens), 0, -1) + 30)
        self._match = np.zeros(len(tokens) + 1)
        self._run = np.zeros(len(tokens) + 1)
        self._open: list[str] = []
        for token in tokens[-_MEMORY:]:
            self.advance(token)
        self._match[-1] = 0

    def advance(self, token: str) -> None:
        if token not in self._similarity:
            self._similarity[token] = self._compare(token)
        like = self._similarity[token][self._text]
        self._match[1:] = _FADE * self._match[:-1] + like
        self._run[1:] = (self._run[:-1] + 1) * (like > _SAME_SHAPE)
        bare = _bare(token)
        if bare == "\n":
            self._open.clear()
        elif bare in _CLOSERS:
            self._open.append(_CLOSERS[bare])
        elif self._open[-1:] == [bare]:
            self._open.pop()

    def count(self) -> NDArray[np.float64]:
        """The votes for each word."""
        strength = self._match[:-1] + _UNBROKEN * np.sqrt(self._run[:-1]) + self._nearness
        votes = np.bincount(self._text, np.exp(strength - strength.max()), len(self.words)).astype(np.float64)
        if self._open:
            votes[self._bares == "\n"] *= _OPEN_BRACKET
            for closer in set(_CLOSERS.values()) - {self._open[-1]}:
                votes[self._bares == closer] = 0
        return votes

    def reached_cursor(self) -> bool:
        return bool(self._match[-1] > max(self._match[:-1].max(), 4 * _SAME_TOKEN + 2 * _SAME_SHAPE))

    def _compare(self, token: str) -> NDArray[np.float64]:
        """How like each word the token is."""
        same = self._bares == _bare(token)[:64]
        rarity = np.log(len(self._text) / max(1, int(same[self._text].sum())))
        exact = np.array([word == token for word in self.words]) if "\n" in token else same
        worth = _SAME_TOKEN + _RARITY * rarity
        like: NDArray[np.float64] = worth * (0.5 * same + 0.5 * exact)
        like += _SAME_SHAPE * (self._shapes == _shape(token)[:64])
        return like
