"""Makes a whole program of a reply."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Collection

from ci_eval.models.replies.extract import given_as_json, looks_like_refusal, program_in
from ci_eval.models.replies.fences import before_first_fence, code_blocks, first_code
from ci_eval.models.replies.marks import Setting, answer_text
from ci_eval.models.replies.syntax import parses
from ci_eval.models.replies.written_on import needed_by, statements, without_unfinished_end
from ci_eval.suites.codegen.cases import CodegenCase

# Python allows these only at the top.
_FUTURE = re.compile(r"^from __future__ import [\w, ]+\n", re.MULTILINE)
_USAGE = re.compile(r"\s*(?:\$ )?(?:chmod \+x|\./\S+|(?:ba)?sh \S+\.sh)")
_ASIDE = re.compile(
    r"(?i)\b(?:(?:to|can) (?:verify|check|confirm|test|undo|see)|verification|usage|example output"
    r"|output (?:is|will|would)|index(?:es)?|query plan|dry run)\b"
)
_CORRECTION = re.compile(r"(?i)\b(?:correct|fix|better|final|instead|revis|rewrit|updated|complete)")
_INDENTED = re.compile(r"(?:[ \t]*\n)*(?:\t|  )[ \t]*[^\s`]")


def find_program(reply: str, task: CodegenCase, language: str, *, truncated: bool = False) -> str:
    """Empty if the reply has no code. With a `starter`, the reply may be a whole function or only the rest of one."""
    if task.suffix is not None:
        return _filled_in(reply, task, language)
    starter = task.starter.rstrip() + "\n" if task.starter else ""
    text = answer_text(reply, Setting(language, starter))
    if looks_like_refusal(text):
        return ""
    code = program_in(text, language, task.function)
    if code and text.rstrip().endswith(code.rstrip().rpartition("\n")[2].strip()):  # the reply ends inside the code
        code = without_unfinished_end(code, task.function, language, truncated=truncated)
    if not starter:
        return code
    definition = _definition(task.function)
    if opened := definition.search(starter):
        preamble, begun = starter[: opened.start()], starter[opened.start() :]
        # A base model that has finished the body may write the function out once more.
        carries_on = _INDENTED.match(text) and not definition.match(text.lstrip())
        finished = carries_on and before_first_fence(text) == text and _finished(begun, text, language)
        if finished or not definition.search(code):
            function, later = finished or _continued(begun, text, language)
            helpers = needed_by(preamble + function, later, language) if later.strip() else ""
            return function and preamble + function + (f"\n{helpers.rstrip()}\n" if helpers else "")
    # The starter's imports and helpers stay, and its unfinished function gives way to the reply's.
    whole = f"{preamble if opened else starter}\n{code}"
    return code and "".join(_FUTURE.findall(whole)) + _FUTURE.sub("", whole)


def find_script(reply: str, tags: Collection[str], bare: Callable[[str], str], fits: Callable[[str], bool]) -> str:
    """For a reply that defines no function: the last block that fits, or with none what `bare` makes of the prose.

    Later blocks that only show how to call, check or speed up an earlier one are skipped.
    """
    text = answer_text(reply, Setting("", ""))
    if looks_like_refusal(text):
        return ""
    text = given_as_json(text, lambda code: bool(code.strip()) and fits(code))
    blocks = [block for block in code_blocks(text) if block.code.strip() and fits(block.code)]
    tagged = [block.code for block in blocks if block.tag in tags]
    chosen = tagged or [block.code for block in blocks if not block.tag][:1]
    chosen = chosen[:1] + [code for code in chosen[1:] if not _is_aside(code, text)]
    whole = [code for code in chosen if code.startswith("#!")] or [code for code in chosen if not _USAGE.match(code)]
    code = (whole or chosen)[-1] if chosen else bare(before_first_fence(text))
    return code.strip("\n").rstrip() + "\n" if code.strip() else ""


def _is_aside(code: str, text: str) -> bool:
    """By the line that leads in to its block."""
    lead = re.split(r"`{3,}|~{3,}", "```" + text.rpartition(code)[0])[-2].strip().rpartition("\n")[2]
    return bool(_ASIDE.search(lead)) and not _CORRECTION.search(lead)


def _filled_in(reply: str, task: CodegenCase, language: str) -> str:
    """The reply goes between the starter and the suffix as it stands, unless it is the whole function."""
    suffix = task.suffix or ""
    text = answer_text(reply, Setting(language, task.starter, suffix))
    code = text if (fenced := first_code(text)) is None else fenced
    definition = _definition(task.function)
    if (opened := definition.search(task.starter)) and definition.search(code):
        return code if code.startswith(task.starter) else f"{task.starter[: opened.start()]}\n{code}"
    # A fence hides whether the answer ends its line.
    forms = [code] if fenced is None else [code.strip("\n") + "\n", code.strip("\n"), code.strip()]
    programs = [task.starter + form + suffix for form in forms]
    return next((program for program in programs if parses(program, language)), programs[0])


def _definition(function: str) -> re.Pattern[str]:
    return re.compile(rf"^(?:export )?(?:async )?(?:def|function|const|let|var) +{re.escape(function)}\b", re.MULTILINE)


def _continued(begun: str, text: str, language: str) -> tuple[str, str]:
    """The function with the reply as its body, and what the reply goes on with."""
    fenced = None if _INDENTED.match(text) else first_code(text)
    body = (before_first_fence(text) if fenced is None else fenced).strip("\n") + "\n"
    others = "".join(f"{block.code}\n" for block in code_blocks(text) if block.code != fenced)
    if not body.strip():
        return "", ""
    forms = [body]
    if language == "python" and not body[0].isspace():
        # The body may be flush left, have lost only its first indentation to the server, or follow a line of prose.
        last_return = re.search(r"(?ms)^return\b.*?(?=^(?:def|class|import|from) |\Z)", body)
        end = last_return.end() if last_return else len(body)
        flush = textwrap.indent(body[:end], "    ") + body[end:]
        forms = [flush, f"    {body}", re.sub(r"\A.*\n+(?=[ \t])", "", body)]
    finished = (_finished(begun, form, language) for form in forms)
    function, later = next(filter(None, finished), (begun + forms[0], ""))
    return function, later + others


def _finished(begun: str, body: str, language: str) -> tuple[str, str] | None:
    function, is_whole = next(statements(begun + body, language))
    if not is_whole or not function[len(begun) :].strip():
        return None
    return function, (begun + body)[len(function) :]
