"""Ties a hole to the text that it cuts, and finds it again when the lines around it move."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from ci_eval.suites.holes.hole import Hole, Kind
from ci_eval.suites.holes.text import HoleSpan, Text, indentation

# Each neighbour has a short hash of its own, so that an edit to one leaves the others to go by.
_NEIGHBOURS = 3
_DIGITS = 4


def _hash(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _cut_hash(cut: HoleSpan) -> str:
    return _hash(cut.original, 16)


def _context(cut: HoleSpan) -> list[str]:
    def nearest(numbers: Iterable[int]) -> list[str]:
        lines = filter(None, (cut.text.line(number).strip() for number in numbers))
        return [next(lines, "") for _ in range(_NEIGHBOURS)]

    above, below = range(cut.line - 1, -1, -1), range(cut.last_line + 1, len(cut.text))
    return [_hash(part, _DIGITS) for part in (cut.head.strip(), *nearest(above), *nearest(below))]


def anchor(cut: HoleSpan, kind: Kind) -> Hole:
    lines = cut.last_line - cut.line + 1
    return Hole(cut.text.path, cut.line, len(cut.head), kind, lines, _cut_hash(cut), "".join(_context(cut)))


class Finder:
    """Looks for hashed holes in one file."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self._indexes: dict[tuple[int, int], dict[str, list[HoleSpan]]] = {}

    def find(self, hole: Hole) -> HoleSpan | None:
        """Of the places with the same text, the one among the most of the same lines; None if there is no telling."""
        context = hole.context or ""
        recorded = [context[at : at + _DIGITS] for at in range(0, len(context), _DIGITS)]
        here = HoleSpan.at(self._text, hole.line, hole.character, hole.lines or 1)
        if here and _cut_hash(here) == hole.hash and (not recorded or _context(here) == recorded):
            return here
        ranked = []
        for cut in self._index(hole.character, hole.lines or 1).get(hole.hash or "", ()):
            context_here = _context(cut)
            if not recorded or context_here[0] == recorded[0]:
                shared = len(set(context_here[1:]) & set(recorded[1:]))
                in_order = sum(now == then for now, then in zip(context_here[1:], recorded[1:], strict=False))
                ranked.append((shared + in_order, -abs(cut.line - hole.line), cut))
        if not ranked:
            return None
        similarity, _, best = max(ranked, key=lambda each: each[:2])
        # A common line such as `return None` among strangers is another line, and the hole's own is gone.
        return best if similarity or best == here or (len(ranked) == 1 and not recorded) else None

    def _index(self, character: int, lines: int) -> dict[str, list[HoleSpan]]:
        if (character, lines) not in self._indexes:
            index = self._indexes[character, lines] = defaultdict(list)
            for line in range(len(self._text)):
                # Besides the same column, the start of the code, which follows a change of indentation.
                for column in {character, len(indentation(self._text.line(line)))}:
                    if cut := HoleSpan.at(self._text, line, column, lines):
                        index[_cut_hash(cut)].append(cut)
        return self._indexes[character, lines]
