"""Snippets of other files that resemble the code before a cursor."""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ci_eval.suites.holes.text import HoleSpan, Text, with_lf

WINDOW_LINES = 16
_MAX_SNIPPET_CHARACTERS = 2000
# A name in more windows than this says little, and skipping it keeps a search quick in any size of repository.
_MAX_WINDOWS_PER_NAME = 500
_MAX_CONSIDERED = 200
# A line of a longer answer gives part of it away once it is more than `else:` or `return x`.
_TELLING_CHARACTERS = 12
_NAME = re.compile(r"[^\W\d]\w+")


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _window(text: Text, first: int) -> str:
    return text.string[text.start(first) : text.end(min(first + WINDOW_LINES, len(text)) - 1)]


class SnippetIndex:
    """Ranks windows of lines by the share of names that they have in common with the query."""

    def __init__(self, texts: Iterable[Text]) -> None:
        self._windows: list[tuple[Text, int, int]] = []  # file, first line, number of names
        self._holding: dict[str, list[int]] = defaultdict(list)
        self._found: dict[tuple[HoleSpan, int], list[tuple[Text, int]]] = {}
        for text in texts:
            for first in range(0, len(text), WINDOW_LINES // 2):
                snippet = _window(text, first)
                if len(snippet) <= _MAX_SNIPPET_CHARACTERS:
                    names = set(_NAME.findall(snippet))
                    for name in names:
                        self._holding[name].append(len(self._windows))
                    self._windows.append((text, first, len(names)))

    def search(self, cut: HoleSpan, count: int) -> tuple[tuple[str, str], ...]:
        """(path, snippet), the most alike first. None holds the answer, however it is spaced."""
        # Each side asks twice for each hole: once to try its template, and once to run.
        if (cut, count) not in self._found:
            self._found[cut, count] = self._best_windows(cut, count)
        return tuple((text.path, with_lf(_window(text, first)).strip("\n")) for text, first in self._found[cut, count])

    def _best_windows(self, cut: HoleSpan, count: int) -> list[tuple[Text, int]]:
        query = set(_NAME.findall(cut.text.string[cut.text.start(max(0, cut.line - WINDOW_LINES)) : cut.start]))
        shared: Counter[int] = Counter()
        for name in query:
            if len(holders := self._holding.get(name, ())) <= _MAX_WINDOWS_PER_NAME:
                shared.update(holders)

        def rank(index: int) -> tuple[float, int]:
            return -shared[index] / (len(query) + self._windows[index][2] - shared[index]), index

        lines = map(_squeezed, cut.original.split("\n"))
        secrets = {_squeezed(cut.original), *(line for line in lines if len(line) >= _TELLING_CHARACTERS)} - {""}
        elsewhere = (index for index in shared if self._windows[index][0].path != cut.text.path)
        found: list[tuple[Text, int]] = []
        for index in heapq.nsmallest(_MAX_CONSIDERED, elsewhere, key=rank):
            text, first, _ = self._windows[index]
            overlaps = any(other is text and abs(line - first) < WINDOW_LINES for other, line in found)
            squeezed = _squeezed(_window(text, first))
            if not overlaps and not any(secret in squeezed for secret in secrets):
                found.append((text, first))
                if len(found) == count:
                    break
        return found
