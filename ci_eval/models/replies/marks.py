"""Takes out of a reply what frames its answer: reasoning, special tokens, and tags around it.

The marks are those of the chat templates and tokenizers of widely served open models. A mark inside a string or a
comment is part of the code, and stays.
"""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import dataclass
from itertools import islice

from ci_eval.models.replies.syntax import is_code, is_mentioned, parses
from ci_eval.models.replies.tool_calls import answer_among

_MAX_MARKS = 200
_MAX_PARSED_MARKS = 40
_THOUGHT = r"(?i:(?:\w+[:|])?(?:think|thinking|thought|reasoning)(?:_fast|_faster|:\w+)?)"
_TURN = r"(?:(?:<\|end\|>)?<\|start\|>assistant)?"  # gpt-oss begins one for each channel
_KINDS = {
    "opens": (
        rf"<{_THOUGHT}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought|inner_prefix|think|content_thinking)\|>"
        rf"|{_TURN}<\|channel\|>(?:analysis|commentary)<\|message\|>|<\|channel>thought|<\|open\|>think<\|sep\|>"
    ),
    # It ends the reasoning or begins the answer. Either way, the opening mark may have been in the prompt.
    "closes": (
        rf"</{_THOUGHT}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought|inner_suffix)\|>|<channel\|>"
        rf"|{_TURN}<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|(?<!\w)assistantfinal"
        r"|<\|close\|>think<\|sep\|>|\[BEGIN FINAL RESPONSE\]|Here(?:'s| is) my response:"
    ),
    # It may come before an answer. After one, it begins another turn.
    "begins": (
        r"<\|(?:im_start\|>|start\|>|start_header_id\|>|start_of_role\|>|turn>)(?:assistant|model)"
        r"(?:<\|(?:end_header_id|end_of_role|im_sep|message)\|>)?\n{0,2}|<start_of_turn>model\n?|<\|open\|>response<\|sep\|>"
        r"|<\|(?:assistant|begin_of_text|startoftext|python_tag|fim_middle|begin_of_solution|begin_of_box|content_text"
        r"|content|START_RESPONSE|START_TEXT)\|>|<｜(?:Assistant|begin▁of▁sentence)｜>|<bos>|<fim[_-]middle>|\A<s> ?"
    ),
    "ends": (
        r"<\|[A-Za-z][\w:|.]{1,40}\|>|<｜[^<>\n]{1,40}｜>|<\|[a-z_]{3,20}>|<[a-z_]{3,20}\|>| ?<EOT>|</s>|\[e~\["
        r"|<(?:(?:end|start|beginning)_of_[a-z]+|fim[_-][a-z]+|file_sep|eos|pad|seed:[a-z]os|SPECIAL_\d+)>"
        r"|\[/INST\]|(?<![^\n])\[INST\]|\[END FINAL RESPONSE\]|</(?:assistant|answer|response)>\s*\Z"
    ),
}
_MARK = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_SPACE_AFTER_A_MARK = re.compile(r"(?:[ \t]*\n)+| (?=[^\s<])")  # the template's, unlike indentation
_SPOKEN_OF = re.compile(r" (?:tags?|tokens?|marks?|markers?|blocks?|and|or|is|in|to|from the)\b|[.,](?: |$)", re.M)
# Where a piece of code may end: with the line that closes a string, at a brace, before a fence or a tag, or last.
_STRING_ENDS = (r'"{3}.*', r"'{3}.*", r'["`].*', r"\*/.*")
_PIECE_ENDS = [re.compile(each) for each in (*_STRING_ENDS, r"\n\}", r"(?=```|\n~~~|\n</)", r"\Z")]
_WRAPPER = re.compile(
    r"^[ \t]*<(answer|response|final_answer|solution|completion|code|python)(?: [^<>\n]*)?>|^\[(PYTHON|CODE)\]",
    re.MULTILINE | re.IGNORECASE,
)
# What a server with no parser for tool calls leaves in the text.
_TOOL_CALL = re.compile(r"<(?:\w+:)?tool_call>(.*?)(?:</(?:\w+:)?tool_call>\s*)?\Z", re.DOTALL)
_PARAMETER = re.compile(
    r"""<(?:parameter[= ](?:name=)?"?(\w+)"?|arg_key>(\w+)</arg_key>\s*<arg_value)>"""
    r"""\n?((?:(?!<parameter|<arg_key>).)*?)\n?</(?:parameter|arg_value)>""",
    re.DOTALL,
)


@dataclass(frozen=True)
class Setting:
    """Where an answer goes: its language, and the code on each side of it."""

    language: str = "python"
    before: str = ""
    after: str = ""

    def takes(self, code: str) -> bool:
        in_place = bool(self.before) and parses(self.before + code + self.after, self.language)
        return in_place or parses(textwrap.dedent(code), self.language)


def answer_text(reply: str, setting: Setting | None = None) -> str:
    """Prose and fences stay. Reasoning that never ends leaves nothing."""
    setting = setting or Setting()
    text = _between_marks(reply.replace("\r\n", "\n"), setting)
    return _unwrapped(_unwrapped(text, setting), setting)  # the template's tags, and inside them the prompt's


def _between_marks(text: str, setting: Setting) -> str:
    kept, start, is_reasoning = "", 0, False
    for number, mark in enumerate(islice(_MARK.finditer(text), _MAX_MARKS)):
        kind, since = mark.lastgroup, text[start : mark.start()]
        is_first = not since.strip()
        if (is_reasoning and kind != "closes") or _is_component(mark[0], setting):
            continue
        if kind == "opens" and not (is_first or since.endswith("\n")):
            continue
        if not is_first and _is_content(mark, start, setting, may_parse=number < _MAX_PARSED_MARKS):
            continue
        if is_first and not start and _continues_a_string(mark, setting):
            continue
        if kind == "opens":
            kept, is_reasoning = kept + since * (not is_first), True
        elif kind == "closes":
            kept, is_reasoning = kept if is_reasoning else "", False
        elif kind == "ends" or not is_first:
            return kept + since
        start = mark.end() + len(space[0] if (space := _SPACE_AFTER_A_MARK.match(text, mark.end())) else "")
    return kept if is_reasoning else kept + text[start:]


def _is_component(tag: str, setting: Setting) -> bool:
    """In JSX, `<Reasoning>` and `<code>` are elements."""
    return setting.language.endswith("script") and bool(re.match(r"</?(?:[A-Z][a-z]|code\b)", tag))


def _is_content(mark: re.Match[str], start: int, setting: Setting, *, may_parse: bool) -> bool:
    text = mark.string
    first = mark.start() + mark[0].startswith(" ")
    since = text[start:first]
    if is_mentioned(text[start:], first - start, mark.end() - start) or (
        not start and _continues_a_string(mark, setting)
    ):
        return True
    if mark.lastgroup == "closes" and since.endswith(" ") and _SPOKEN_OF.match(text, mark.end()):
        return True
    # These two are also markup and the argument of a generic type.
    if mark[0] == "</s>" and setting.language != "python" and re.search(r"<s[ >]", setting.before + since):
        return True
    if mark[0] == "<EOT>" and setting.language != "python" and re.search(r"\bEOT\b", setting.before + since):
        return True
    return may_parse and _is_in_long_string(mark, start, setting)


def _continues_a_string(mark: re.Match[str], setting: Setting) -> bool:
    head = setting.before[setting.before.rfind("\n") + 1 :]
    return is_mentioned(head + mark.string, len(head) + mark.start(), len(head) + mark.end())


def _is_in_long_string(mark: re.Match[str], start: int, setting: Setting) -> bool:
    """Whether a piece of code that parses has it inside a string or a comment of several lines."""
    text, place = mark.string, mark.start()
    lines = list(re.finditer(r"(?m)^.+", text[start:place]))
    after_fences = [start + line.end() + 1 for line in lines if "```" in line[0] or line[0].startswith("~~~")]
    first_code = next((start + line.start() for line in lines if is_code(line[0])), start)
    starts = {each for each in (start, first_code, *after_fences[-3:]) if _leaves_open(text[each:place], setting)}
    ends = {found.end() for pattern in _PIECE_ENDS for found in islice(pattern.finditer(text, mark.end()), 3)}
    ends |= {found.start() for found in islice(_MARK.finditer(text, mark.end()), 4) if found.lastgroup == "ends"}
    return any(setting.takes(text[first:end]) for first in starts for end in ends)


def _leaves_open(code: str, setting: Setting) -> bool:
    if setting.language == "python":
        return bool(code.count('"""') % 2 or code.count("'''") % 2)
    return bool(code.count("`") % 2 or code.count('"') % 2) or code.rfind("/*") > code.rfind("*/")


def _unwrapped(text: str, setting: Setting) -> str:
    if (call := _TOOL_CALL.search(text)) and _is_prose(text[: call.start()]):
        given = {name or key: value for name, key, value in _PARAMETER.findall(call[1])}
        return answer_among(text[: call.start()], [json.dumps(given) if given else call[1]])
    if not (opening := _WRAPPER.search(text)) or not _is_prose(text[: opening.start()]):
        return text
    name = opening[1] or opening[2]
    is_markup = f"<{name}" in setting.before + setting.after or _is_component(opening[0].lstrip(), setting)
    if is_markup or (opening[2] and f"[/{name}]" not in text):
        return text
    inside, closing = text[opening.end() :].lstrip("\n"), f"</{name}>" if opening[1] else f"[/{name}]"
    end = inside.rfind(closing)
    if end < 0 or is_mentioned(inside, end, end + len(closing)):
        return inside
    return text if _is_prose(inside[:end]) and "```" in inside[end:] else inside[:end]


def _is_prose(text: str) -> bool:
    return "```" not in text and not is_code(text)
