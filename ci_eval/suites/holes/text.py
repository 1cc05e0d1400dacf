"""Cuts a hole out of a file and fills it, keeping every other byte."""

from __future__ import annotations

import codecs
import re
from array import array
from bisect import bisect_right
from dataclasses import dataclass

# What ends a line for testbed, so that its holes land where it would put them.
_LINE_END = re.compile("\r\n|[\n\r\v\f\x85\u2028\u2029]")
_NEWLINE = re.compile("\r\n|[\n\r]")


def with_lf(text: str) -> str:
    return _NEWLINE.sub("\n", text)


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


class Text:
    """One UTF-8 file, shared by all its holes. Offsets count code points, and a byte-order mark is not one."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.data = data
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self.string = data.decode("utf-8-sig")
        self._starts, self._ends = array("L", [0]), array("L")
        for ending in _LINE_END.finditer(self.string):
            self._ends.append(ending.start())
            self._starts.append(ending.end())
        self._ends.append(len(self.string))

    def __len__(self) -> int:
        return len(self._starts)

    def start(self, line: int) -> int:
        return self._starts[line]

    def end(self, line: int) -> int:
        """Before the line's terminator."""
        return self._ends[line]

    def line(self, line: int) -> str:
        return self.string[self._starts[line] : self._ends[line]]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def replaced(self, start: int, end: int, insert: str) -> bytes:
        """The file with `insert` in place of a range, its line ends made those of the lines nearby."""
        line = self.line_at(start)
        nearby = _NEWLINE.search(self.string, self._ends[line]) or _NEWLINE.search(self.string)
        insert = with_lf(insert).replace("\n", nearby[0] if nearby else "\n")
        return self._mark + (self.string[:start] + insert + self.string[end:]).encode()


@dataclass(frozen=True, slots=True)
class HoleSpan:
    """From a cursor to the end of a line. It holds no text of its own, so ten thousand cost little."""

    text: Text
    start: int
    end: int

    @classmethod
    def at(cls, text: Text, line: int, character: int, lines: int = 1) -> HoleSpan | None:
        """None if the file has no such place."""
        if line + lines > len(text) or text.start(line) + character > text.end(line):
            return None
        return cls(text, text.start(line) + character, text.end(line + lines - 1))

    @property
    def line(self) -> int:
        return self.text.line_at(self.start)

    @property
    def last_line(self) -> int:
        return self.text.line_at(self.end)

    @property
    def prefix(self) -> str:
        return self.text.string[: self.start]

    @property
    def suffix(self) -> str:
        return self.text.string[self.end :]

    @property
    def head(self) -> str:
        """What the cursor's line holds before the cursor."""
        return self.text.string[self.text.start(self.line) : self.start]

    @property
    def original(self) -> str:
        return with_lf(self.text.string[self.start : self.end])

    def filled(self, answer: str) -> bytes:
        return self.text.data if answer == self.original else self.text.replaced(self.start, self.end, answer)
