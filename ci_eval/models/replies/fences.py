"""Splits a reply into prose and fenced blocks, as loosely as models write them."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass
from itertools import islice

from ci_eval.models.replies.syntax import PROSE, is_code, is_mentioned

_FENCE = re.compile(r"`{3,}+|(?<![^ \t])~{3,}+")
_TAG = re.compile(r"[ \t{.]*([\w+#-]*)")
_LANGUAGE = re.compile(r"(python3?|py|javascript|jsx?|typescript|tsx?|rust|java|sql|go)[ \t]+", re.IGNORECASE)
_MAX_PROSE_AFTER_A_FENCE = 2000
_MAX_FENCES_ON_A_LINE = 8


@dataclass(frozen=True)
class CodeBlock:
    tag: str  # in lower case; may be empty
    code: str
    closed: bool


def code_blocks(reply: str) -> list[CodeBlock]:
    """The fenced blocks in order, with their own indentation kept and that of the fence removed."""
    blocks = []
    lines = deque(reply.replace("\r\n", "\n").split("\n"))
    while lines:
        line = lines.popleft()
        if not (opening := next((each for each in _fences(line) if _opens(each)), None)):
            continue
        lead, rest = line[: opening.start()], line[opening.end() :]
        language = _LANGUAGE.match(rest)
        on_its_line = rest[language.end() :] if language else rest
        if closing := _closing(on_its_line, opening[0]):
            blocks.append(
                CodeBlock(language[1].lower() if language else "", on_its_line[: closing.start()], closed=True)
            )
            lines.appendleft(on_its_line[closing.end() :][:_MAX_PROSE_AFTER_A_FENCE])
            continue
        body, closed = _body(lines, opening[0])
        body = [each.removeprefix("" if lead.strip() else lead) for each in body]
        tag = _TAG.match(rest)
        if is_code(on_its_line) or (language and closed and not body):
            body, tag = [on_its_line, *body], language
        blocks.append(CodeBlock(tag[1].lower() if tag else "", "\n".join(body), closed))
    return blocks


def before_first_fence(reply: str) -> str:
    start = 0
    for line in reply.split("\n"):
        if fence := next((each for each in _fences(line) if _opens(each) or _closes(each)), None):
            return reply[: start + fence.start()]
        start += len(line) + 1
    return reply


def first_code(reply: str) -> str | None:
    """The first block with any code, for an answer that is one piece. None if the reply has no fence."""
    blocks, bare = code_blocks(reply), before_first_fence(reply)
    filled = [block for block in blocks if block.code.strip()]
    # A lone bare fence may close code whose opening fence was in the prompt.
    is_lone = not filled or not (filled[0].tag or filled[0].closed or is_code(filled[0].code))
    if bare == reply:
        return None
    if is_lone and bare.strip() and not (filled and _leads_in(bare.strip().rpartition("\n")[2])):
        return bare
    return filled[0].code if filled else ""


def _fences(line: str) -> list[re.Match[str]]:
    found = islice(_FENCE.finditer(line), _MAX_FENCES_ON_A_LINE)
    return [
        each
        for each in found
        if not line[: each.start()].strip() or (each[0][0] == "`" and not is_mentioned(line, *each.span()))
    ]


def _leads_in(text: str) -> bool:
    return bool(PROSE.match(text)) and not is_code(text)


def _opens(fence: re.Match[str]) -> bool:
    """After other text on its line it may as well close a block, or be spoken of."""
    lead, rest = fence.string[: fence.start()].strip(), fence.string[fence.end() :].rstrip()
    if not lead:
        return True
    if re.fullmatch(r"[a-z][\w+#-]*", rest, re.IGNORECASE if not is_code(lead) else 0):
        return True
    has_code = _closing(rest, fence[0]) or is_code(_LANGUAGE.sub("", rest, count=1))
    return bool(not rest or has_code) and not is_code(lead) and (_leads_in(lead) or lead.endswith((":", ".", "!")))


def _closes(fence: re.Match[str]) -> bool:
    """As in `/```/`, one between signs is part of the code."""
    lead, rest = fence.string[: fence.start()], fence.string[fence.end() :]
    return not lead.endswith(("/", "^", "(", "|")) and (not rest or rest[0] in " \t.,<" or rest[0].isupper())


def _closing(line: str, opening: str) -> re.Match[str] | None:
    return next((each for each in _fences(line) if each[0].startswith(opening) and _closes(each)), None)


def _body(lines: deque[str], opening: str) -> tuple[list[str], bool]:
    """Takes a block's lines, and puts back what follows its closing fence."""
    body: list[str] = []
    quotes = ""  # of the string that the line begins in, as a docstring may hold an example with fences of its own
    while lines:
        line = lines.popleft()
        closing = _closing(line, opening)
        quotes = _open_quotes(line[: closing.start()] if closing else line, was := quotes)
        if closing and not quotes:
            last = line[: closing.start()]
            lines.appendleft(line[closing.end() :][:_MAX_PROSE_AFTER_A_FENCE])
            return [*body, last] if last.strip() else body, True
        quotes = _open_quotes(line, was)
        body.append(line)
    # The string never ends, so it was none.
    if quotes and (end := next((n for n, each in enumerate(body) if each.strip() == opening), None)) is not None:
        return body[:end], True
    return body, False


def _open_quotes(line: str, quotes: str) -> str:
    for found in re.findall("\"{3}|'{3}", line):
        quotes = "" if found == quotes else quotes or found
    return quotes
