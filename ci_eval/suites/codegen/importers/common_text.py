"""Works out the template that several texts were made from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

_TOKEN = re.compile(r"\w+|[^\S\n]+|.", re.DOTALL)
# Shorter text between two variables is shared by chance, unless it is a label.
_SHORTEST_PIECE = 16
_LABEL = re.compile(r"\n[^\n]*\w[^\n]*[:>=]|\n#+ \w|```")
_MAX_TOKENS = 2000  # aligned at once, as the time grows with the square


def common_pieces(texts: Sequence[str]) -> list[str]:
    """The text that all share, with a variable between each two pieces. The first and the last may be empty."""
    pieces = [texts[0]]
    for text in texts:
        if values_between(pieces, text) is None:
            pieces = _narrowed(pieces, text)
    # A question or a statement keeps the marks that end it.
    return [pieces[0], *(re.sub(r"\A[?.!;)]+(?=\n|\Z)", "", piece) for piece in pieces[1:])]


def values_between(pieces: Sequence[str], text: str) -> list[str] | None:
    """None if the text does not fit."""
    if len(pieces) == 1:
        return [] if text == pieces[0] else None
    position, end = len(pieces[0]), len(text) - len(pieces[-1])
    if position > end or not (text.startswith(pieces[0]) and text.endswith(pieces[-1])):
        return None
    values = []
    for piece in pieces[1:-1]:
        if (found := text.find(piece, position, end)) < 0:
            return None
        values.append(text[position:found])
        position = found + len(piece)
    return [*values, text[position:end]]


def _narrowed(pieces: list[str], text: str) -> list[str]:
    # An empty token stands for a variable, and matches nothing.
    old = [token for piece in pieces for token in ("", *_TOKEN.findall(piece))][1:]
    new = _TOKEN.findall(text)
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    middle = old[head : len(old) - tail]
    inner = _shared_runs(middle, new[head : len(new) - tail])
    kept = [piece for piece in inner if len(piece.strip()) >= _SHORTEST_PIECE or _LABEL.search(piece)]
    return ["".join(old[:head]), *kept, "".join(old[len(old) - tail :])]


def _shared_length(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))


def _shared_runs(old: list[str], new: list[str]) -> list[str]:
    if max(len(old), len(new)) > _MAX_TOKENS:
        old, new = _lines(old), _lines(new)
    blocks = SequenceMatcher(lambda token: token == " ", old, new, autojunk=max(len(old), len(new)) > _MAX_TOKENS)
    return ["".join(old[start : start + size]) for start, _, size in blocks.get_matching_blocks() if size]


def _lines(tokens: list[str]) -> list[str]:
    lines = re.findall(r"\0|\n|[^\0\n]+", "".join(token or "\0" for token in tokens))
    return [line.strip("\0") for line in lines]
