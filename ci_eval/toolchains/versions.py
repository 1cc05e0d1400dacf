"""Chooses the version of a runtime, such as Python or the JDK, from what a project declares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

Version = tuple[int, ...]
# From the first version up to the second, which is left out.
Span = tuple[Version, Version]

_END: Version = (10**9,)
_LINES = 60
_CLAUSE = re.compile(r"(===|[<>=!~]=|[<>=^~]?)\s*v?(\d{1,8}(?:\.\d{1,8}){0,2})")


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """Its releases come in lines, such as Python 3.12 or Node.js 22."""

    name: str
    title: str
    package: str  # on conda-forge
    probe: tuple[str, ...]  # prints the version
    usual: Version  # the line for a project that does not say
    oldest: Version  # the first line that our workers run on, and that has an image
    long_lived: Sequence[int] = range(_LINES)  # the last numbers of the lines that are preferred

    def lines(self, nearest_to: Version) -> list[Version]:
        """The best first."""
        lines = ((*self.usual[:-1], number) for number in range(_LINES))
        return sorted(
            lines,
            key=lambda line: (
                line < self.oldest,
                line[-1] not in self.long_lived,
                line < nearest_to,
                abs(line[-1] - nearest_to[-1]),
            ),
        )


class Force(Enum):
    LIMIT = "limit"  # no other version can build it, as with `requires-python`
    PIN = "pin"  # its developers use this one, as with `.nvmrc`
    HINT = "hint"  # it is known to work on these, as with a workflow's matrix


@dataclass(frozen=True)
class Declaration:
    text: str  # a range, as pip, Poetry or npm write one
    path: str
    force: Force


@dataclass(frozen=True)
class VersionChoice:
    runtime: Runtime
    asked: str  # for messages, with the file that asks; empty if any version will do
    accepted: tuple[Span, ...]  # one for each line at most, the best first
    fallback: Version  # the line to use if none of those can be had

    @cached_property
    def usable(self) -> list[Span]:
        return [span for span in self.accepted if span[0] >= self.runtime.oldest]

    @property
    def line(self) -> Version:
        return self.usable[0][0][: len(self.fallback)] if self.usable else self.fallback


def choose_version(
    runtime: Runtime, declarations: Iterable[Declaration], nearest_to: Version | None = None
) -> VersionChoice:
    """Keeps to every limit, and within those to the first pin, or else to the first hint that can be followed."""
    accepted = [((*line, 0), _next(line)) for line in runtime.lines(nearest_to or runtime.usual)]
    asked: list[str] = []
    is_narrowed = False
    for each in sorted(declarations, key=lambda each: list(Force).index(each.force)):
        # A pin names a patch release only because its tool wants one.
        spans = parse_range(each.text, None if each.force is Force.LIMIT else len(runtime.usual))
        left = _overlaps(accepted, spans)
        if not spans or (is_narrowed and each.force is not Force.LIMIT):
            continue
        if each.force is Force.HINT and not any(low >= runtime.oldest for low, _ in left):
            continue
        # One that contradicts an earlier one is out of date, or is about another part of the project.
        if left or not asked:
            if left != accepted or not asked:
                asked.append(f"{' '.join(each.text.replace('||', ' or ').split()):.60} (in {each.path})")
            accepted, is_narrowed = left, each.force is not Force.LIMIT
    words = f"{runtime.title} {' and '.join(asked)}" if asked else ""
    return VersionChoice(runtime, words, tuple(accepted), runtime.oldest if accepted else runtime.usual)


def parse_range(text: str, digits: int | None = None) -> list[Span]:
    """Empty if it names no version. Only so many `digits` of each version count."""
    spans: list[Span] = []
    for alternative in re.split(r"\|+", re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", text[:1000])):
        clauses = _CLAUSE.findall(alternative)
        allowed: list[Span] = [((0,), _END)] * bool(clauses)
        for operator, number in clauses:
            allowed = _overlaps(allowed, _spans_of(operator, parse_version(number)[:digits]))
        spans += allowed
    return spans


def parse_version(text: str) -> Version:
    return tuple(map(int, text.split(".")))


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _spans_of(operator: str, version: Version) -> list[Span]:
    after = _next(version)
    spans: dict[str, list[Span]] = {
        ">=": [(version, _END)],
        # pip takes 3.8.1 to be above 3.8, and npm does not take 18.1 to be above 18.
        ">": [(after if len(version) != 2 else (*version, 1), _END)],
        "<": [((0,), version)],
        "<=": [((0,), after)],
        "!=": [((0,), version), (after, _END)],
        "^": [(version, _next(version[:1]))],
        "~": [(version, _next(version[:2]))],
        "~=": [(version, _next(version[:-1] or version))],
    }
    return spans.get(operator, [(version, after)])


def _next(version: Version) -> Version:
    return (*version[:-1], version[-1] + 1)


def _overlaps(first: Sequence[Span], second: Sequence[Span]) -> list[Span]:
    """In the order of `first`."""

    def padded(version: Version) -> Version:
        return (*version, 0, 0)[:3]

    pairs = (
        (max(low, other_low, key=padded), min(high, other_high, key=padded))
        for low, high in first
        for other_low, other_high in second
    )
    return [*dict.fromkeys((low, high) for low, high in pairs if padded(low) < padded(high))]
