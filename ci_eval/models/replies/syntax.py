"""What is code and what is prose: by the look of a line, and where that leaves doubt, by a parser."""

from __future__ import annotations

import re
import symtable
import warnings

from ci_eval.languages import all_languages

_MAX_PARSED_CHARACTERS = 200_000
_MAX_LINE = 2000  # on each side of a mark
DECLARES = re.compile(
    r"(?:(?:async def|def|class|function\*?|async function|const|let|var|export|package|public|fn|pub|use) [\w{\[*$]"
    r"|(?:interface|enum|namespace) \w[\w <>,]*\{|type \w+(?:<.*>)? ="
    r"|import [\w{*'\"]|from [\w.]+ import |@\w|module\.exports|[A-Za-z_]\w*(?:: [\w\[\], ]+)? = )"
)
_STATEMENT = re.compile(
    r"(?:#!|//|/\*|['\"]use strict|(?:return|assert|raise|yield)\b|[\w.]+\(|(?:if|for|while|with|try)\b.*[:{]$)"
)
PROSE = re.compile(r"(?:[*#>-]+ ?|\d+\. )?[A-Z][a-z']*[,:*]* [^=;{}]*$|\*\*|[A-Z][a-z]+[:.!]$")
# A quote that follows a letter is an apostrophe, unless that letter is a string's prefix.
_QUOTED_OR_COMMENT = re.compile(
    r"""(?<!\w)[rbfuRBFU]{0,2}'(?:\\.|[^'\\])*'(?!\w)|(?<!\w)[rbfuRBFU]{0,2}"(?:\\.|[^"\\])*"|(?<!`)`[^`]+`(?!`)"""
    r"|(?P<comment>(?:(?<!\S)(?:#|//|/\*)|^[ \t]+\* ).*)"
)


def is_code(text: str) -> bool:
    return any(DECLARES.match(line) or _STATEMENT.match(line) for line in map(str.strip, text.split("\n")))


def declares(code: str) -> bool:
    return any(DECLARES.match(line.lstrip()) for line in code.split("\n"))


def is_mentioned(text: str, start: int, end: int) -> bool:
    """Whether that span stands in quotes on its line, or is part of what a comment says."""
    first = max(text.rfind("\n", 0, start) + 1, start - _MAX_LINE)
    line = text[first:end] + text[end : end + _MAX_LINE].partition("\n")[0]
    start -= first
    around = next((each for each in _QUOTED_OR_COMMENT.finditer(line) if each.start() < start < each.end()), None)
    if around is None or not around["comment"]:
        return around is not None
    # A mark that ends a reply or its reasoning follows the last word of a comment directly, and is its only one.
    is_discussed = "<" in line[around.start() : start] or line[end - first :].startswith(" ")
    return is_discussed or not re.match(r"[\w.!)]", line[start - 1])


def parses(code: str, language: str = "python") -> bool:
    """False for a language that has no grammar here."""
    if len(code) > _MAX_PARSED_CHARACTERS:
        return False
    if language != "python":
        source = code.encode(errors="replace")
        return any(each.name == language and not each.parse(source).has_error for each in all_languages())
    return python_error(code) is None


def python_error(code: str) -> SyntaxError | None:
    # `catch_warnings` is not safe among threads.
    warnings.filterwarnings("ignore", module="<reply>")
    try:
        symtable.symtable(code, "<reply>", "exec")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))
    return None
