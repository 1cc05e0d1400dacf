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
from ci_eval.suites.codegen.languages.base import CodeLanguage, LazyAnswer, Request
from ci_eval.suites.codegen.languages.script_effects import ScriptEffects, beside_expected, beside_reference
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.program import find_script

FENCE_TAGS = frozenset({"bash", "sh", "shell", "zsh", "console"})


class ScriptInput(Options):
    """What a Bash case gives the script. Plain text stands for `stdin`."""

    stdin: str = ""
    """What it reads."""
    files: dict[str, str] = {}
    """The files in the folder where it starts, by path."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    setup: str = ""
    """A script that runs there first, to make links, archives, modes or old files."""


class BashCode(CodeLanguage):
    name = program = "bash"
    default_prompt = "codegen-script.j2"
    is_function = False
    shares_jobs = True
    suite_keys = frozenset()

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        code = find_script(reply, FENCE_TAGS, _without_prose, lambda code: True)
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

    def check_case(self, task: CodegenCase, options: CodegenOptions) -> None:
        for pair in task.pairs:
            for path in _input(task, pair).files:
                if path != posixpath.normpath(path) or path.split("/")[0] in ("", ".", "..") or "\0" in path:
                    raise task.place.error(f"{path!r} is no plain relative path; write it like logs/a.txt")
            if pair.has_expected and not _expected(task, pair).model_dump(exclude_none=True):
                raise task.place.error("`expected` says nothing; give `stdout`, `files` or `status`")

    def check_input(self, task: CodegenCase, pair: Pair) -> Request | None:
        return self.call("", task, pair) if _input(task, pair).setup else None

    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        return {"action": "bash", "files": {"solution.sh": code}, "input": _input(task, pair).model_dump()}

    def with_test(self, code: str, test: str) -> str:
        return code

    def tests(self, code: str, test: str, case: Mapping[str, Any], task: CodegenCase) -> list[Request]:
        pairs = task.pairs or [Pair(({},), False, None)]
        return [self.call(code, task, pair) | {"action": "bash_test", "test": test} for pair in pairs]

    def fault_in_reference(self, output: Any) -> str:
        names = ", ".join(f"`{name}`" for name in output["missing"])
        return names and f"calls {names}, which the sandbox lacks; give the suite an `image` that has it"

    def expects_nothing(self, pair: Pair) -> bool:
        """A status of 0 alone does not say so."""
        said = pair.expected if isinstance(pair.expected, dict) else {"stdout": pair.expected}
        return any(said.get(key) is not None for key in ("stdout", "files")) and not any(said.values())

    def lazy_answers(self, task: CodegenCase) -> list[LazyAnswer]:
        failing = [
            pair.expected["status"] for pair in task.pairs[:1] if pair.is_from_reference and pair.expected["status"]
        ]
        deeds = {"true": "does nothing"} | {f"exit {status}": f"only fails with status {status}" for status in failing}
        return [LazyAnswer(self.find_program(code, task, truncated=False), deed) for code, deed in deeds.items()]

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        if pair.is_from_reference:
            return comparer.compare(*beside_reference(pair.expected, output))
        return comparer.compare(*beside_expected(_expected(task, pair), output))


def _input(task: CodegenCase, pair: Pair) -> ScriptInput:
    value = pair.arguments[0] if len(pair.arguments) == 1 and not pair.is_list else {"args": list(pair.arguments)}
    return _place(task, "input", {"stdin": value} if isinstance(value, str) else value).parse(ScriptInput)


def _expected(task: CodegenCase, pair: Pair) -> ScriptEffects:
    value = pair.expected if isinstance(pair.expected, dict) else {"stdout": pair.expected}
    if isinstance(files := value.get("files"), dict):
        value = value | {
            "files": {path: each if isinstance(each, dict | None) else {"text": each} for path, each in files.items()}
        }
    return _place(task, "expected", value).parse(ScriptEffects)


def _place(task: CodegenCase, key: str, value: Any) -> Section:
    return Section.from_value({key: value}, task.place.file, task.place.node.line).at(key)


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
