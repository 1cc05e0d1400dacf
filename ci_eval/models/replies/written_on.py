"""What a model writes after the function that it was asked for: helpers that it needs, and more that it does not."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ci_eval.models.replies.syntax import parses, python_error

_MAX_STATEMENTS = 200
_MAX_FALSE_STARTS = 30  # lines at the margin inside one statement, as a long string has
_AT_THE_MARGIN = re.compile(r"(?m)^(?![\s#)\]}]|//|(?:else|elif|except|finally|catch)\b|\Z)")
_DEFINITION = re.compile(r"(?:@.*\n)*(?:export (?:default )?)?(?:async )?(?:def|class|function\*?)\b *(\w*)|@")
_BINDS = re.compile(r"(?:export )?(?:const |let |var )?([\w, {}]+?)(?::[^=\n]+)? ?=(?!=)|(\w+)(?:\[.*\] ?=|\.\w+\()")
_IMPORTS = re.compile(r"(?:from [\w.]+ )?import (.*)", re.DOTALL)


def statements(code: str, language: str) -> Iterator[tuple[str, bool]]:
    """The top-level statements, each with whether it parses. Joined, they are the code."""
    starts = sorted({0, *(found.start() for found in _AT_THE_MARGIN.finditer(code))})[:_MAX_STATEMENTS]
    starts.append(len(code))
    first = 0
    while first < len(starts) - 1:
        ends = range(first + 1, min(first + _MAX_FALSE_STARTS, len(starts)))
        end = next((end for end in ends if parses(code[starts[first] : starts[end]], language)), None)
        yield code[starts[first] : starts[end or first + 1]], end is not None
        first = end or first + 1


def needed_by(program: str, later: str, language: str) -> str:
    """The statements of `later` that define what the program uses and lacks, and what those use in turn."""
    candidates = [text for text, is_whole in statements(later, language) if is_whole]
    defined = {name for text, _ in statements(program, language) for name in _bound(text)}
    chosen: set[int] = set()
    while True:
        used = _words("\n".join([program, *(candidates[number] for number in chosen)])) - defined
        if not (more := {number for number, text in enumerate(candidates) if _bound(text) & used} - chosen):
            return "".join(candidates[number].rstrip() + "\n\n" for number in sorted(chosen))
        chosen |= more


def without_unfinished_end(code: str, function: str, language: str, *, truncated: bool) -> str:
    """Without a last statement that stops short, if the function before it is whole and does not use it.

    A statement that is wrong in any other way stays, and fails as the model wrote it.
    """
    if not truncated and parses(code, language):
        return code
    pieces = list(statements(code, language))
    first_broken = next((number for number, (_, is_whole) in enumerate(pieces) if not is_whole), len(pieces) - 1)
    kept, end = ("".join(text for text, _ in part) for part in (pieces[:first_broken], pieces[first_broken:]))
    if not any(function in _bound(text) for text, _ in pieces[:first_broken]):
        return code
    if parses(end, language):
        is_unfinished = not _bound(end)  # such as half a name
    else:
        is_unfinished = (truncated or bool(_DEFINITION.match(end))) and _stops_short(end, language)
    is_used = (_bound(end) - {function}) & _words(kept)
    return kept.rstrip() + "\n" if is_unfinished and not is_used else code


def _stops_short(code: str, language: str) -> bool:
    if language != "python":
        return sum(map(code.count, "{([")) > sum(map(code.count, "})]")) or "\n" not in code.strip()
    error = python_error(code)
    left_open = error and ("never closed" in error.msg or "unterminated triple" in error.msg)
    return bool(left_open or (error and (error.lineno or 0) > code.rstrip().count("\n")))


def _bound(statement: str) -> set[str]:
    if definition := _DEFINITION.match(statement):
        return {definition[1]} if definition[1] else set()
    found = _IMPORTS.match(statement) or _BINDS.match(statement[:300])
    return _words(" ".join(filter(None, found.groups()))) - {"as", "from"} if found else set()


def _words(code: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", code))
