"""Keeps users' and models' text as text in Markdown, XML, terminals and the runner's log."""

from __future__ import annotations

import re

# Control codes but tab and line feed; what reorders or splits a line unseen; what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;", "|": "&#124;"}
_MARKUP = re.compile(r"[&<>`|\\*~\[\]]|(?<![^\W_])_|_(?![^\W_])|#(?!\S)")
# GitHub finds mentions, references, emoji and links in the rendered text, where a backslash is long gone.
# Only a character in between stops them.
_FOUND_AFTER_RENDERING = re.compile(r"@(?=\S)|#(?=\S)|\bGH(?=-\d)|:(?=//|[\w+-]+:)|www(?=\.)", re.IGNORECASE)
_JOINER = "\u2060"
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
_QUOTED = re.compile(r"(?<!`)`([^`]+)`(?!`)")
# GitHub's parser stops counting backticks at 80 in a span, so a longer delimiter would not hold.
_BACKTICK_FLOOD = re.compile(r"(`{16})`+")


def printable(text: str) -> str:
    """Shows each control character as its escape, so that none can move a cursor or hide what follows."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: max(0, limit - 1)]}…"


def one_line(text: str, limit: int = 1000) -> str:
    return clip(" ".join(printable(clip(text, 4 * limit)).split()), limit)


def log_text(text: str) -> str:
    """For a terminal or the runner's log, which obeys `::` at the start of a line and `##[` anywhere."""
    lines = printable(text).replace("##[", "## [").split("\n")
    return "\n".join(line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line for line in lines)


def workflow_command(name: str, message: str, **properties: str | int | None) -> str:
    """One line such as `::error file=a.j2,line=3::message`."""
    listed = ",".join(
        f"{key}={_command_data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value is not None
    )
    return f"::{f'{name} {listed}'.strip()}::{_command_data(message)}"


def _command_data(text: str) -> str:
    return printable(text).replace("##[", "## [").replace("%", "%25").replace("\n", "%0A")


def markdown_text(text: str, limit: int = 1000) -> str:
    """One line that renders as itself anywhere in Markdown, a table's cell included."""
    return _BLOCK_START.sub(lambda match: f"{match[0]}\\", _inline(one_line(text, limit)))


def markdown_prose(text: str, limit: int = 1000) -> str:
    """As `markdown_text`, but what stands between backticks is set as code. Not for a table's cell."""
    parts = _QUOTED.split(one_line(text, limit))
    line = "".join(f"`{part}`" if index % 2 else _inline(part) for index, part in enumerate(parts))
    return _BLOCK_START.sub(lambda match: f"{match[0]}\\", line)


def _inline(text: str) -> str:
    text = _FOUND_AFTER_RENDERING.sub(lambda match: match[0] + _JOINER, text)
    text = _MARKUP.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), text)
    # A dollar sign before a digit cannot close a formula, so prices stay as they are.
    return re.sub(r"\$(?![0-9])", "<span>$</span>", text)


def markdown_code(text: str, limit: int = 300) -> str:
    """A code span. Not for a table's cell, where `|` would end it."""
    line = _BACKTICK_FLOOD.sub(r"\1…", one_line(text, limit)) or " "
    ticks = "`" * (_longest_backticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def markdown_block(text: str, language: str = "text", limit: int = 2000) -> str:
    """A fenced block, to be placed at the start of a line."""
    body = _BACKTICK_FLOOD.sub(r"\1…", clip(printable(clip(text, limit)), limit))
    fence = "`" * max(3, _longest_backticks(body) + 1)
    return f"{fence}{language}\n{body.rstrip()}\n{fence}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
