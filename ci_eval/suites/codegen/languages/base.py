"""The seam between a codegen suite and one language. The defaults suit a function that is called with arguments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, cast

from ci_eval.config.strict_json import show
from ci_eval.sandbox.base import Command
from ci_eval.sandbox.services import Service
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.code_worker import CodeResult
from ci_eval.suites.codegen.difference import Difference, JsonComparer
from ci_eval.suites.codegen.options import CODE_LANGUAGES, CodegenOptions
from ci_eval.suites.codegen.program import find_program

# For worker/codegen: an "action" of its `ACTIONS`, the "files" to write first, and what else that action reads.
Request = dict[str, Any]

EMPTY_VALUES: tuple[Any, ...] = (None, [], {}, "")
_VENV = ".venv"


@dataclass(frozen=True)
class Installation:
    commands: tuple[Command, ...] = ()
    python: str = "python3"  # runs the worker
    default_image: str | None = None
    service: Service | None = None
    server: str = "codegen.server"  # the worker that runs the code
    opening: Mapping[str, Any] = field(default_factory=dict)  # its arguments


@dataclass(frozen=True)
class LazyAnswer:
    code: str
    deed: str  # follows "an answer that"
    output: tuple[Any, ...] = ()  # holds what it gives for any input, if that is known without a run


class CodeLanguage(ABC):
    name: str
    program: str  # that the job must have; empty if no code is run
    default_prompt = "codegen.j2"
    # Whether the reply is a function, whose value `returns` describes.
    is_function = True
    # Whether a reference runs in the answers' jobs. A query or a script cannot read the worker's memory, as a fork can.
    shares_jobs = False
    empty_function = ""  # takes any arguments, and returns nothing
    suite_keys: frozenset[str] = frozenset({"packages"})  # of those that not every language takes

    def install(self, options: CodegenOptions, *, has_tests: bool) -> Installation:
        return Installation()

    def find_program(self, reply: str, task: CodegenCase, *, truncated: bool) -> str:
        return find_program(reply, task, self.name, truncated=truncated)

    def find_reference(self, task: CodegenCase) -> str:
        return self.find_program(task.reference, task, truncated=False)

    def check_case(self, task: CodegenCase, options: CodegenOptions) -> None:  # noqa: B027
        """Raises `ConfigError` if its input or its expected value has a shape that cannot be used."""

    def check_input(self, task: CodegenCase, pair: Pair) -> Request | None:
        """For an input that can itself be wrong: a run that fails only if it is."""
        return None

    def compile(self, source: str, options: CodegenOptions) -> Request | None:
        """A step that runs none of the code, and whose value stands for the source from then on."""
        return None

    @abstractmethod
    def call(self, code: str, task: CodegenCase, pair: Pair) -> Request:
        """It must hold nothing of what is expected."""

    def value_of(self, code: str, pair: Pair) -> Any:
        """In place of `call`, for a language with no `program`."""
        raise NotImplementedError

    def with_test(self, code: str, test: str) -> str:
        """The source that `tests` is given."""
        return f"{code}\n{test}\n"

    def tests(self, code: str, test: str, case: Mapping[str, Any], task: CodegenCase) -> list[Request]:
        """Each one's value maps each test's name to what went wrong with it, or None."""
        raise NotImplementedError("`check_case` refuses a test")

    def fault_in_reference(self, output: Any) -> str:
        """Why this output of a reference cannot stand for what is expected, if it cannot."""
        return ""

    def with_ties(self, task: CodegenCase, pair: Pair, run: Callable[[Sequence[str]], list[CodeResult]]) -> Pair:
        """With what else its reference could as well have given."""
        return pair

    def expects_nothing(self, pair: Pair) -> bool:
        return pair.has_expected and pair.expected in EMPTY_VALUES

    def lazy_answers(self, task: CodegenCase) -> list[LazyAnswer]:
        """A case that one of these passes measures nothing."""
        reply = "" if task.suffix is not None else self.empty_function.replace("NAME", task.function)
        code = self.find_program(reply, task, truncated=False)
        if not task.pairs:
            return [LazyAnswer(code, "does nothing")]
        return [LazyAnswer(code, f"always returns {show(each)}", (each,)) for each in EMPTY_VALUES]

    def compare(self, comparer: JsonComparer, output: Any, task: CodegenCase, pair: Pair) -> Difference:
        return comparer.compare(pair.expected, output)


def python_installation(*groups: Sequence[str]) -> Installation:
    """The packages of each group are installed over those of the one before."""
    python = f"{_VENV}/bin/python"
    if not (commands := [(python, "-m", "pip", "install", "--quiet", *packages) for packages in groups if packages]):
        return Installation()
    return Installation((("python3", "-m", "venv", _VENV), *commands), python)


def load_language(name: str) -> CodeLanguage:
    return cast(CodeLanguage, import_module(CODE_LANGUAGES[name]).LANGUAGE)
