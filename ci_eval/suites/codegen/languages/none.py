"""No code: the product has run its own, and the reply is the answer."""

from __future__ import annotations

import re
from typing import Any

from ci_eval.config import strict_json
from ci_eval.models.replies.marks import Setting, answer_text
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.difference import Difference, JsonComparer
from ci_eval.suites.codegen.languages.base import (
    EMPTY_VALUES,
    CodeLanguage,
    Installation,
    LazyAnswer,
    Request,
    python_installation,
)
from ci_eval.suites.codegen.options import CodegenOptions

_ONE_BLOCK = re.compile(r"(`{3,})[\w-]*[ \t]*\n((?:(?!\1).)*?)\n?\1", re.DOTALL)


class PrintedAnswer(CodeLanguage):
    name, program = "none", ""
    default_prompt = "codegen-answer.j2"
    is_function = False
    suite_keys = frozenset({"packages"})  # for a scoring function

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        return python_installation(options.packages)

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        """It ends in a line break, so that an empty answer is still one."""
        text = answer_text(reply, Setting("", "")).strip()
        return (block[2] if (block := _ONE_BLOCK.fullmatch(text)) else text) + "\n"

    def check_case(self, task: CodegenCase, options: CodegenOptions) -> None:
        if task.test or task.starter or task.suffix is not None:
            raise task.place.error("with `language: none` no code is run; remove `test`, `starter` and `suffix`")
        if len(task.pairs) > 1:
            raise task.place.at("pairs").error("a reply is one answer; give each pair a case of its own")

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        raise NotImplementedError("`value_of` gives the output")

    def value_of(self, code: str, pair: Pair) -> Any:
        """JSON if it is that, and otherwise text. Where text is expected, 42 is text too."""
        text = code.strip()
        try:
            value = strict_json.parse(text)
        except ValueError:
            return text
        is_text = isinstance(pair.expected, str) and (not isinstance(value, str) or text == pair.expected.strip())
        return text if is_text else value

    def lazy_answers(self, task: CodegenCase) -> list[LazyAnswer]:
        return [LazyAnswer("", f"is {strict_json.show(each)}", (each,)) for each in EMPTY_VALUES]

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        return comparer.compare(*(each.strip() if isinstance(each, str) else each for each in (pair.expected, output)))


LANGUAGE = PrintedAnswer()
