"""Tells an exception that the module meant to raise from one that escaped it."""

from __future__ import annotations

import dis
import hashlib
import inspect
import linecache
import re
import traceback
from types import TracebackType
from typing import NamedTuple

from .subject import CodeUnderTest

_RAISE = dis.opmap["RAISE_VARARGS"]
# Not the standard library's frozen modules, nor the methods that dataclasses and attrs write.
_WITHOUT_SOURCE = re.compile("<(?!frozen|string|attrs)")
# A statement that asks a library to raise, as `abort(404)` and `parser.error("…")` do.
_ASKS_TO_RAISE = re.compile(r"\s*(return\s+)?(\w+\.)*(abort|exit|fail|error)\(")
# Wrong whatever the arguments were.
_ALWAYS_BUGS = (NameError,)
# Seldom the result of passing the wrong type.
_LIKELY_BUGS = (IndexError, ZeroDivisionError, RecursionError)
# Bugs only if the arguments are known to have the declared types.
_TYPED_BUGS = (KeyError, TypeError, AttributeError)
_WRONG_ARGUMENTS = re.compile(r"\b(expected|missing|takes|got) .*\barguments?\b")
# A hint such as `Box[A]` does not say that A is a function, but the code's use of it does.
_GIVEN_NO_FUNCTION = re.compile(r"'(int|float|bool|str|bytes|list|tuple|set|dict)' object is not callable")


class ObservedFailure(NamedTuple):
    error: BaseException
    inside: bool  # it came through the project's code
    deliberate: bool  # the project raised it, or asked for it to be raised
    expected: bool  # documented, or what its protocol asks for
    place: str
    functions: tuple[str, ...] = ()  # the project's that it came through, the innermost last

    def is_suspect(self, typed: bool) -> bool:
        if not self.inside or self.deliberate or self.expected:
            return False
        if type(self.error).__name__ == "ZoneInfoNotFoundError":
            return False  # the machine may lack it
        if isinstance(self.error, TypeError) and _GIVEN_NO_FUNCTION.fullmatch(str(self.error)):
            return False
        return isinstance(self.error, _ALWAYS_BUGS + _LIKELY_BUGS + (_TYPED_BUGS if typed else ()))

    @property
    def trace(self) -> str:
        return short_hash(f"{type(self.error).__name__} {self.place}")


def examine(error: BaseException, subject: CodeUnderTest) -> ObservedFailure:
    steps: list[TracebackType] = []
    step = error.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    ours = [step for step in steps if step.tb_frame.f_code.co_filename.startswith(subject.package)]
    if not ours:
        return ObservedFailure(error, False, False, False, "")
    code = ours[-1].tb_frame.f_code
    is_raised = steps[-1].tb_frame.f_code.co_code[steps[-1].tb_lasti] == _RAISE
    text = linecache.getline(code.co_filename, ours[-1].tb_lineno)
    deliberate = isinstance(error, SystemExit) or (
        is_raised and (ours[-1] is steps[-1] or bool(_ASKS_TO_RAISE.match(text)))
    )
    entry = ours[0].tb_frame.f_code
    documented = any(type(error).__name__ in each for each in entry.co_consts[:1] if isinstance(each, str))
    # A function that catches it may raise it again with a better message.
    documented = documented or (code is entry and type(error).__name__ in code.co_names)
    name = entry.co_name
    protocol = (isinstance(error, LookupError) and name.startswith(("__getitem", "__delitem", "pop", "remove"))) or (
        isinstance(error, ZeroDivisionError) and name.endswith(("div__", "mod__"))
    )
    # The line's text and not its number, so that a mark on a suspected bug outlives edits elsewhere.
    line = "" if isinstance(error, RecursionError) else text
    where = entry if isinstance(error, RecursionError) else code
    module = ours[-1].tb_frame.f_globals.get("__name__") if subject.is_package else subject.files[0].name
    # What a callback of the test's raises only passes through the package. So does the error of a text that the package
    # has compiled and run, such as a template, unless the package itself raises it.
    files = (step.tb_frame.f_code.co_filename for step in steps[steps.index(ours[0]) :])
    inside = deliberate or not any(map(_WITHOUT_SOURCE.match, files))
    # What takes `*args` and hands them on leaves it to another function to say which it needs.
    hands_on = entry.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    if hands_on and not deliberate and isinstance(error, TypeError) and _WRONG_ARGUMENTS.search(str(error)):
        inside = False
    place = f"{module} {where.co_name} {line.strip()}"
    functions = tuple(subject.function_of(step.tb_frame.f_code) for step in ours)
    return ObservedFailure(error, inside, deliberate, documented or protocol, place, functions)


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()[:500]


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
