"""Finds the code in a reply: fenced with any tag or none, half-fenced, in several blocks, or amid prose."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable

from ci_eval.models.base import Finish, Reply
from ci_eval.models.replies.fences import CodeBlock, before_first_fence, code_blocks
from ci_eval.models.replies.marks import answer_text
from ci_eval.models.replies.syntax import DECLARES, PROSE, declares, is_code, parses
from ci_eval.models.replies.tool_calls import answer_among

_MAX_TRIMS = 40
_TAGS = {
    "python": {"python", "py", "python3", "py3", "pytest"},
    "javascript": {"javascript", "js", "node", "nodejs", "mjs", "cjs", "jsx"},
    "typescript": {"typescript", "ts", "tsx"},
    "rust": {"rust", "rs"},
}
_NOT_CODE = {"bash", "sh", "shell", "console", "json", "csv", "yaml", "toml", "xml", "output", "text", "plaintext"}
# How reasoning begins when its opening mark was in the prompt.
_THINKS_ALOUD = re.compile(
    r"\s*(?:(?:Okay|Alright|First), (?:so|let|I|we|the user)\b|Hmm|We need to|The user|Let me think|Thinking Process)"
)
_REFUSAL = re.compile(
    r"\b(?:I(?: a|')m (?:unable|not able) to|I (?:cannot|can't|can not|won't|will not|must decline))\b", re.IGNORECASE
)


def program_in(text: str, language: str = "python", defines: str | None = None) -> str:
    """The program in a reply's `answer_text`, or "" if it has none.

    With `defines`, that is the last block to define the name, and the blocks of imports and helpers around it.
    Otherwise it is every block that declares something. Examples of use and of output are left out.
    """
    is_python = language == "python"
    if is_python and declares(text) and parses(text):
        return _tidy(text)  # any fences are inside its strings
    if (given := given_as_json(text)) != text:
        return program_in(given, language, defines)
    blocks = code_blocks(text)
    pieces = [_tidy(block.code) for block in _likeliest(blocks, language, defines)]
    bare = _without_prose(before_first_fence(text), is_python)
    # A lone bare fence may close code whose opening fence was in the prompt.
    lone = bool(blocks) and not blocks[0].tag and (len(blocks) == 1 or not declares(blocks[0].code))
    if bare and (not pieces or (lone and not any(map(declares, pieces)) and (declares(bare) or not blocks[0].closed))):
        return bare
    if not pieces:
        return ""
    if defines and (main := [piece for piece in pieces if _defines(piece, defines)]):
        whole = [piece for piece in main if not is_python or parses(piece)] or main
        helpers = {piece for piece in pieces if _is_helper(piece, defines, is_python)}
        helpers -= {piece for piece in helpers if _is_example(piece, {whole[-1], *helpers} - {piece})}
        if not is_python and "function" in whole[-1]:
            helpers = {piece for piece in helpers if piece.split("\n")[0] not in whole[-1]}  # no name twice
        return "\n".join(dict.fromkeys(piece for piece in pieces if piece == whole[-1] or piece in helpers))
    declaring = [piece for piece in pieces if declares(piece)]
    whole = [piece for piece in declaring if not is_python or parses(piece)] or declaring[:1] or pieces[:1]
    return "\n".join(dict.fromkeys(whole))


def looks_like_refusal(text: str) -> bool:
    """Whether an answer declines in words, which most servers report as an ordinary end."""
    text = text.replace("’", "'")
    return bool(_REFUSAL.search(text[:300])) and "```" not in text and not declares(text)


def is_starved(reply: Reply) -> bool:
    """Whether the limit on tokens was used up before the answer."""
    if reply.finish is not Finish.TRUNCATED:
        return False
    text = answer_text(reply.text)
    return reply.mostly_reasoning or not text.strip() or (text == reply.text and bool(_THINKS_ALOUD.match(text)))


def explain_finish(reply: Reply) -> str:
    """Why a reply may be of no use, for the reason of a failed case; "" if it ended in the ordinary way."""
    finish = (
        Finish.REFUSED
        if reply.finish is Finish.COMPLETE and looks_like_refusal(answer_text(reply.text))
        else reply.finish
    )
    cause = {
        Finish.COMPLETE: "" if reply.text.strip() else "the reply is empty",
        Finish.TRUNCATED: "the reply was truncated at the limit on tokens",
        Finish.REFUSED: "the model refused",
        Finish.PROMPT_TOO_LONG: "the prompt is too long for the model",
        Finish.CRASHED: "the program that answers crashed",
    }[finish]
    return f"{cause}: {reply.detail}" if cause and reply.detail else cause


def given_as_json(text: str, is_program: Callable[[str], bool] = declares) -> str:
    """Structured output, or a tool call that the server left as text."""
    inside = text.strip().removeprefix("```json").removesuffix("```").strip()
    if not (inside.startswith("{") and inside.endswith("}")):
        return text
    given = answer_among("", [inside])
    return given if given != inside and is_program(given) else text


def _likeliest(blocks: list[CodeBlock], language: str, defines: str | None) -> list[CodeBlock]:
    blocks = [block for block in blocks if block.code.strip() and (block.closed or block.tag or is_code(block.code))]
    tags = _TAGS.get(language, {language}) | {""}
    fitting = [block for block in blocks if block.tag in tags]
    if any(_defines(block.code, defines) if defines else declares(block.code) for block in fitting):
        return fitting
    # Models mislabel blocks, so what a block holds counts for more than its tag.
    others = [block for block in blocks if block.tag not in _NOT_CODE or declares(block.code)]
    return others if any(declares(block.code) for block in others) else fitting or others


def _without_prose(text: str, is_python: bool) -> str:
    lines = text.split("\n")
    start = next((number for number, line in enumerate(lines) if is_code(line)), None)
    if start is None:
        return ""
    lines = lines[start:]
    ends = [number for number, line in enumerate(lines) if PROSE.match(line) and not is_code(line)]
    if is_python:
        margins = [number for number, line in enumerate(lines) if number and line[:1].strip()]
        for end in [len(lines), *ends[:_MAX_TRIMS], *margins[::-1][:_MAX_TRIMS]]:
            code = _tidy("\n".join(lines[:end]))
            # Trimming must take only prose: a program that is broken stays whole, and fails as such.
            if (end in ends or not is_code("\n".join(lines[end:]))) and parses(code):
                return code
    return _tidy("\n".join(lines[: ends[0]] if ends else lines))


def _tidy(code: str) -> str:
    code = code.strip("\n").rstrip()
    return (textwrap.dedent(code) if code[:1] in " \t" else code) + "\n"


def _defines(code: str, name: str) -> bool:
    word = re.escape(name)
    return bool(
        re.search(
            rf"\b(?:def|class|function\*?|fn) +{word}\b|(?:^|const |let |var |exports\.){word} *=[^=]", code, re.M
        )
    )


def _is_helper(code: str, name: str, is_python: bool) -> bool:
    margin = [line for line in code.split("\n") if line[:1].strip() and line[0] not in "#/)]}"]
    declares_only = bool(margin) and all(DECLARES.match(line) for line in margin)
    uses_it = re.search(rf"\b{re.escape(name)}\b", "\n".join(margin))
    return declares_only and not uses_it and (not is_python or parses(code))


def _is_example(code: str, others: set[str]) -> bool:
    """Whether it assigns values, such as sample input or output, that the rest of the program never reads."""
    rest = "\n".join(others)
    bound = re.findall(r"(?m)^(?:(?:const|let|var) )?(\w+)(?::[^=\n]+)? = ", code)
    defined = re.findall(r"(?m)^(?:async )?(?:def|class|function) (\w+)|\bimport (\w+)", code)
    names = [*bound, *(name for pair in defined for name in pair if name)] if bound else []
    is_read = (
        re.search(rf"""(?<![\w."']){name}\b(?!["':])""", rest) and not re.search(rf"\b{name} = ", rest)
        for name in names
    )
    return bool(names) and not any(is_read)
