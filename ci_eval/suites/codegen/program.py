"""Makes a whole program of a reply."""

from __future__ import annotations

import re
import textwrap

from ci_eval.models.replies.extract import code_blocks, extract_code, looks_like_refusal, parses, strip_reasoning
from ci_eval.suites.codegen.cases import CodegenCase

# Python allows these only at the top.
_FUTURE = re.compile(r"^from __future__ import [\w, ]+\n", re.MULTILINE)


def find_program(reply: str, task: CodegenCase, language: str) -> str:
    """Empty if the reply has no code. With a `starter`, the reply may be a whole function or only the rest of one."""
    if looks_like_refusal(reply):
        return ""
    code = extract_code(reply, language, task.function)
    if not task.starter:
        return code
    is_python = language == "python"
    starter = task.starter.rstrip() + "\n"
    name = re.escape(task.function)
    definition = re.compile(rf"^(?:export )?(?:async )?(?:def|function|const|let|var) +{name}\b", re.MULTILINE)
    opened = definition.search(starter)
    if not opened or definition.search(code):
        # The starter's imports and helpers stay, and its unfinished function gives way to the reply's.
        whole = f"{starter[: opened.start()] if opened else starter}\n{code}"
        return code and "".join(_FUTURE.findall(whole)) + _FUTURE.sub("", whole)
    body = _continuation(reply, starter, is_python)
    return body.strip() and starter + body


def _continuation(reply: str, starter: str, is_python: bool) -> str:
    text = strip_reasoning(reply).replace("\r\n", "\n") if "</" in reply else reply
    blocks = [block.code for block in code_blocks(text) if block.code.strip()]
    is_bare = not blocks or re.match(r"\n*[ \t]+[^\s`]", text)
    body = (text.partition("```")[0] if is_bare else blocks[0]).strip("\n") + "\n"
    if not is_python:
        return body
    if body[0].isspace():
        return _to_end_of_function(body)
    # The body may be flush left, have lost only its first indentation to the server, or follow a line of prose.
    after_prose = re.sub(r"\A.*\n+(?=[ \t])", "", body)
    forms = [textwrap.indent(body, "    "), _to_end_of_function(f"    {body}"), _to_end_of_function(after_prose)]
    return next((form for form in forms if form.strip() and parses(starter + form)), forms[0])


def _to_end_of_function(body: str) -> str:
    """A base model writes on after it."""
    return re.split(r"(?m)^(?=[^\s#])", body, maxsplit=1)[0]
