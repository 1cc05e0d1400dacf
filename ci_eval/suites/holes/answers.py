"""Turns a reply into the text that fills a hole, cut where the hole ends."""

from __future__ import annotations

import re
from itertools import dropwhile, pairwise
from typing import Literal

from ci_eval.languages import language_of
from ci_eval.languages.python import PYTHON
from ci_eval.models.replies.fences import first_code
from ci_eval.models.replies.marks import Setting, answer_text
from ci_eval.suites.holes.hole import Kind
from ci_eval.suites.holes.text import HoleSpan, indentation, with_lf

# "verbatim" is for a server that has already cut its answer, as an editor would insert it.
Manner = Literal["chat", "continuation", "verbatim"]

MAX_ANSWER_CHARACTERS = 100_000
_MAX_ENDS_TRIED = 10
_MATCHED_CHARACTERS = 20
_MAX_REPEATED_LINES = 2000
_COMMENT = re.compile(r"\s*(?:# |//)")
_WORDS = re.compile(r"""(?ms)^[ \t]*(?:r?(\"{3}|'{3}).*?\1[ \t]*|(?:# |//)[^\n]*)\n""")  # docstrings and comments
_CURSOR_MARK = "<CURSOR>"  # what the default chat prompt puts in the hole
_LEAD_IN = re.compile(r"\A(?:[A-Z][a-z']*[,!]?(?: [\w'`,.-]+){2,}:|(?:Sure|Certainly)\b[^\n]*[.!:])[ \t]*\n+")


def cut_answer(reply: str, cut: HoleSpan, kind: Kind, manner: Manner) -> str:
    text = with_lf(reply)
    if text == cut.original or (manner == "verbatim" and kind == "line"):
        return text[:MAX_ANSWER_CHARACTERS]
    language = language_of(cut.text.path)
    text = answer_text(text, Setting(language.name if language else "", cut.prefix, cut.suffix))[:MAX_ANSWER_CHARACTERS]
    if manner == "chat":
        text = _from_chat(text, cut, kind)
    return text.split("\n")[0] if kind == "line" else _to_end_of_body(text, cut)


def past_the_cursor(reply: str, cut: HoleSpan, prompt: str) -> str:
    """A prompt may stop short of the space before the cursor. The reply then says that space again."""
    typed = cut.prefix.rstrip(" \t")
    space = cut.prefix[len(typed) :]
    if not (space and typed and prompt.endswith(typed[-_MATCHED_CHARACTERS:])):
        return reply
    return reply.removeprefix(space) if indentation(cut.original) else reply.lstrip(" \t")


def _from_chat(reply: str, cut: HoleSpan, kind: Kind) -> str:
    code = _unwrapped(reply)
    if _CURSOR_MARK not in cut.text.string:
        code = code.replace(_CURSOR_MARK, "")
    if code.rstrip("\n") == cut.original:
        return cut.original
    lines = _without_repeated_lines(code, cut)
    while kind == "line" and not _COMMENT.match(cut.head) and any(lines[1:]) and _COMMENT.match(lines[0]):
        lines = lines[1:]
    if not lines:
        return ""
    typed, first = cut.head.lstrip(), lines[0].lstrip()
    if typed and not first.startswith(typed.rstrip()):
        return "\n".join([first if typed[-1].isspace() else lines[0], *lines[1:]])
    # Chat does not keep leading space, so the first line takes the hole's indentation and the rest move with it.
    wanted = indentation(cut.text.line(cut.line))
    rest = _reindented(lines[0], lines[1:], wanted)
    if typed:
        first = first.removeprefix(typed) if first.startswith(typed) else first.removeprefix(typed.rstrip())
    return "\n".join([wanted[len(cut.head) :] + first, *rest])


def _unwrapped(text: str) -> str:
    if (fenced := first_code(text)) is not None:
        return fenced
    text = _LEAD_IN.sub("", text)
    inline = re.fullmatch(r"\s*`([^`\n]+)`\s*", text)
    return inline[1] if inline and "${" not in text else text


def _without_repeated_lines(code: str, cut: HoleSpan) -> list[str]:
    """From the first line of code that is not one of the lines just above the cursor, said again."""
    above = "".join(f"{cut.text.line(number)}\n" for number in range(max(0, cut.line - _MAX_REPEATED_LINES), cut.line))
    # A model that repeats a signature often drops or rewords its docstring.
    for said, before in ((code, above), (_WORDS.sub("", code), _WORDS.sub("", above))):
        lines = said.split("\n")
        numbers = [number for number, line in enumerate(lines) if line.strip()]
        ours = [lines[number].strip() for number in numbers]
        theirs = [line.strip() for line in before.split("\n") if line.strip()]
        counts = range(min(len(theirs), len(ours) - 1), 0, -1)
        if repeated := next((count for count in counts if ours[:count] == theirs[-count:]), 0):
            return lines[numbers[repeated] :]
    return list(dropwhile(lambda line: not line.strip(), code.split("\n")))


def _reindented(first: str, rest: list[str], wanted: str) -> list[str]:
    given = indentation(first)
    margins = [len(indentation(line)) for line in rest if line.strip()]
    opens = first.rstrip().endswith((":", "{", "(", "["))
    # What follows a body comes after a blank line or a brace, so such a line is part of a body that is not indented.
    is_flush = any(above.strip() and re.match(r"\w", line) for above, line in pairwise([first, *rest]))
    # A reply that carries on from the cursor has a bare first line, and the others where they belong.
    if not given and margins and margins[0] >= len(wanted) + opens and not is_flush:
        return rest
    return [wanted + line.removeprefix(given) if line.startswith(given) and line.strip() else line for line in rest]


def _to_end_of_body(text: str, cut: HoleSpan) -> str:
    """Up to the line that leaves the body. One inside a string or brackets only seems to, and does not parse."""
    language = language_of(cut.text.path)
    depth = len(indentation(cut.text.line(cut.line)))
    lines = text.split("\n")
    exits = [
        number
        for number, line in enumerate(lines)
        if number
        and line.strip()
        and len(indentation(line)) < depth
        and (not line.lstrip().startswith("#") if language is PYTHON else line.lstrip().startswith(("}", "case ")))
    ]
    answers = ["\n".join(lines[:end]).rstrip() for end in [*exits[:_MAX_ENDS_TRIED], len(lines)]]
    if language is None or len(answers) == 1:
        return answers[0]
    return next((answer for answer in answers if not language.parse(cut.filled(answer)).has_error), answers[0])
