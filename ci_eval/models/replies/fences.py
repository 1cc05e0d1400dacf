"""Splits a reply into reasoning, prose and fenced blocks, as loosely as models write them."""

from __future__ import annotations

import re
from dataclasses import dataclass

_THOUGHT = r"(?:think|thinking|reasoning|thought)"
_OPENS_THOUGHT = re.compile(rf"\s*<{_THOUGHT}>", re.IGNORECASE)
_CLOSES_THOUGHT = re.compile(rf"</{_THOUGHT}>", re.IGNORECASE)
_CLOSES_THOUGHT_ALONE = re.compile(rf"^</{_THOUGHT}>[ \t\r]*$", re.IGNORECASE | re.MULTILINE)
# At the start of a line, or after a lead-in such as "Here it is: ".
_OPENING = re.compile(r"(?:([ \t]*)|[^`]{1,300}[:.!] ?)(`{3,}+|~{3,}+)([^`]*)")
_ONE_LINE = re.compile(r"[ \t]*```(?:(python|py|javascript|js|typescript|ts|rust|java) )?([^`]+)```\s*")


@dataclass(frozen=True)
class Block:
    tag: str  # in lower case; may be empty
    code: str
    closed: bool


def strip_reasoning(reply: str) -> str:
    """Without the <think> part, whose opening tag may have been in the prompt. One that never ends leaves nothing."""
    opened = _OPENS_THOUGHT.match(reply)
    closed = (_CLOSES_THOUGHT if opened else _CLOSES_THOUGHT_ALONE).search(reply)
    if closed:
        return reply[closed.end() :].lstrip("\r\n")
    return "" if opened else reply


def code_blocks(reply: str) -> list[Block]:
    """The fenced blocks in order, with their own indentation kept and that of the fence removed."""
    blocks = []
    lines = iter(reply.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if inline := _ONE_LINE.fullmatch(line):
            blocks.append(Block(inline[1] or "", inline[2], closed=True))
        elif opening := _OPENING.fullmatch(line):
            indent, fence = opening[1] or "", opening[2]
            body, closed, in_string = [], False, False
            for inner in lines:
                # A docstring may hold an example with fences of its own.
                if not in_string and inner.rstrip().endswith(fence) and not inner.lstrip().startswith(("#", "//", "*")):
                    last = inner.rstrip().rstrip(fence[0])
                    if closed := not last.strip() or (fence[0] == "`" and fence not in last):
                        body += [last] if last.strip() else []
                        break
                in_string ^= inner.count('"""') % 2 == 1
                body.append(inner)
            if (
                in_string
                and (end := next((n for n, each in enumerate(body) if each.strip() == fence), None)) is not None
            ):
                body, closed = body[:end], True
            tag = re.match(r"[\s{.]*([\w+#-]*)", opening[3])
            code = "\n".join(each.removeprefix(indent) for each in body)
            blocks.append(Block(tag[1].lower() if tag else "", code, closed))
    return blocks


def before_first_fence(reply: str) -> str:
    return re.split(r"```|^~~~", reply, maxsplit=1, flags=re.MULTILINE)[0]
