"""The seam between a codegen suite and one language. The defaults suit a function that is called with arguments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, cast

from ci_eval.sandbox.base import Command
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.difference import Difference, JsonComparer
from ci_eval.suites.codegen.options import CODE_LANGUAGES, CodegenOptions
from ci_eval.suites.codegen.program import find_program

# For worker/codegen: an "action" of its `ACTIONS`, the "files" to write first, and what else that action reads.
Request = dict[str, Any]


@dataclass(frozen=True)
class Installation:
    commands: tuple[Command, ...] = ()
    python: str = "python3"  # runs the worker
    default_image: str | None = None


class CodeLanguage(ABC):
    name: str
    program: str  # that the job must have
    default_prompt = "codegen.j2"
    # Whether the reply is a function, whose value `returns` describes.
    is_function = True
    suite_keys: frozenset[str] = frozenset({"packages"})  # of those that not every language takes

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        return Installation()

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        return find_program(reply, task, self.name, truncated=truncated)

    def check_case(self, task: CodegenCase) -> None:  # noqa: B027
        """Raises `ConfigError` if its input or its expected value has a shape that cannot be used."""

    def check_input(self, pair: Pair) -> Request | None:
        """For an input that can itself be wrong: a run that fails only if it is."""
        return None

    def compile(self, source: str, options: CodegenOptions) -> Request | None:
        """A step that runs none of the code, and whose value stands for the source from then on."""
        return None

    @abstractmethod
    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        """It must hold nothing of what is expected."""

    def with_test(self, code: str, test: str) -> str:
        """The source that `test` is given."""
        return f"{code}\n{test}\n"

    def test(self, code: str, test: str, case: Mapping[str, Any]) -> Request:
        """Its value maps each test's name to what went wrong with it, or None."""
        raise NotImplementedError("`check_case` refuses a test")

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        return comparer.compare(pair.expected, output)


def load_language(name: str) -> CodeLanguage:
    return cast(CodeLanguage, import_module(CODE_LANGUAGES[name]).LANGUAGE)
