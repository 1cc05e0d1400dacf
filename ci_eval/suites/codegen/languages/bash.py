"""A script, run on the case's files and stdin, and compared by what it prints and by the files that it leaves."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from ci_eval.config.section import Options, Section
from ci_eval.models.replies.syntax import PROSE
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.difference import Difference, JsonComparer
from ci_eval.suites.codegen.languages.base import CodeLanguage, Request
from ci_eval.suites.codegen.program import find_script

_TAGS = frozenset({"bash", "sh", "shell", "zsh", "console"})


class ScriptInput(Options):
    stdin: str = ""
    files: dict[str, str] = {}
    args: tuple[str, ...] = ()


class ScriptEffects(Options):
    """Only what is given is compared."""

    stdout: str | None = None
    files: dict[str, str | None] | None = None  # those that it makes or changes; None for one that it removes
    status: int | None = None


class BashCode(CodeLanguage):
    name = program = "bash"
    default_prompt = "codegen-script.j2"
    is_function = False
    suite_keys = frozenset()

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        code = find_script(reply, _TAGS, _without_prose, lambda code: True)
        if code and all(line.startswith("$ ") for line in code.strip().split("\n")):
            code = re.sub(r"(?m)^\$ ", "", code)
        if not (code and task.starter):
            return code
        definition = re.compile(rf"(?m)^(?:function +)?{re.escape(task.function)}\b *(?:\(\)|\{{)")
        if not (opened := definition.search(task.starter)):
            return f"{task.starter.rstrip()}\n{code}"
        if definition.search(code):
            return task.starter[: opened.start()] + code
        # The reply is the function's body, which a base model writes on after.
        return task.starter + re.split(r"(?m)^\}", code, maxsplit=1)[0].rstrip() + "\n}\n"

    def check_case(self, task: CodegenCase) -> None:
        for pair in task.pairs:
            for path in _input(task, pair).files:
                if path != posixpath.normpath(path) or path.split("/")[0] in ("", ".", "..") or "\0" in path:
                    raise task.place.error(f"{path!r} is no plain relative path; write it like logs/a.txt")
            if pair.has_expected and not _expected(task, pair).model_dump(exclude_none=True):
                raise task.place.error("`expected` says nothing; give `stdout`, `files` or `status`")

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        return {"action": "bash", "files": {"solution.sh": code}, "input": _input(task, pair).model_dump()}

    def test(self, code: str, test: str, case: Mapping[str, Any]) -> Request:
        return {"action": "bash_test", "files": {"solution.sh": code}}

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        expected, given = _expected(task, pair), _input(task, pair).files
        wanted = {key: value for key, value in expected.model_dump().items() if value is not None}
        if expected.files is not None:
            wanted["files"] = {path: text for path, text in (given | expected.files).items() if text is not None}
        found = {key: output.get(key) for key in wanted} if isinstance(output, dict) else output
        return comparer.compare(_trimmed(wanted), _trimmed(found))


def _input(task: CodegenCase, pair: Pair) -> ScriptInput:
    value = pair.arguments[0] if len(pair.arguments) == 1 and not pair.is_list else {"args": list(pair.arguments)}
    return _place(task, "input", {"stdin": value} if isinstance(value, str) else value).parse(ScriptInput)


def _expected(task: CodegenCase, pair: Pair) -> ScriptEffects:
    value = pair.expected if isinstance(pair.expected, dict) else {"stdout": pair.expected}
    if pair.is_from_reference:  # a file that the reference did not leave is one that it removed
        value = {"stdout": value["stdout"], "files": dict.fromkeys(_input(task, pair).files) | value["files"]}
    return _place(task, "expected", value).parse(ScriptEffects)


def _place(task: CodegenCase, key: str, value: Any) -> Section:
    return Section.from_value({key: value}, task.place.file, task.place.node.line).at(key)


def _trimmed(value: Any) -> Any:
    """Line ends at the end do not count, as with the shell's own `$(...)`."""
    if isinstance(value, dict):
        return {key: _trimmed(each) for key, each in value.items()}
    return value.rstrip("\n") if isinstance(value, str) else value


def _without_prose(text: str) -> str:
    if (
        not re.match(r"\s*#!", text)
        and PROSE.match(text.strip())
        and len(quoted := re.findall(r"`([^`\n]+)`", text)) == 1
    ):
        return str(quoted[0])
    if found := re.fullmatch(r"\s*`([^`]+)`\s*", text):
        return found[1]
    lines = text.split("\n")
    is_prose = [not line.strip() or bool(line[0] != "#" and PROSE.match(line)) for line in lines]
    if all(is_prose):
        return ""
    return "\n".join(lines[is_prose.index(False) : len(lines) - is_prose[::-1].index(False)])


LANGUAGE = BashCode()
