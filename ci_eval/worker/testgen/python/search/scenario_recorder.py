"""Plays a scenario on the intact module and writes down, as the lines of a test, what happened."""

from __future__ import annotations

import contextlib
import functools
import io
import sys
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from types import AsyncGeneratorType, CodeType, CoroutineType
from typing import Any

from ..failures import ObservedFailure, examine
from .assertions import MAX_ITEMS, Line
from .entries import EntryPoint
from .expressions import SUBJECT, Expr, code, put, substitute, write_literal
from .names import snake_case
from .result_parts import StructureObserver
from .static_analysis import StaticAnalysis

_ENDLESS_ITEMS = 8


@functools.lru_cache(maxsize=4096)
def compiled(source: str, mode: str) -> CodeType:
    return compile(source, "<test>", mode, dont_inherit=True)


@dataclass
class Recording:
    lines: list[Line] = field(default_factory=list)
    played: int = 0  # how many of the scenario's calls
    subject: str = ""
    entries: list[EntryPoint | None] = field(default_factory=list)  # what each step turned out to call
    results: list[tuple[Expr, Any]] = field(default_factory=list)
    failure: ObservedFailure | None = None
    suspect: bool = False
    usable: bool = True
    sets_context: bool = False  # it leaves a context variable set, which later tests would see
    needs_isolation: bool = False  # it uses files in its working folder, or replaces standard input
    last: str = ""  # the last call, as it would stand alone


class ScenarioRecorder:
    def __init__(self, analysis: StaticAnalysis) -> None:
        self._api, self._public_api = analysis.api, analysis.public_api
        self.observer = StructureObserver(self._api.subject, self._api.names)

    def play(self, scenario: Expr, recording: Recording) -> None:
        if self.observer.job_folder.search(source := self._api.write(scenario, "_")):
            self._api.subject.guard.refuse("depends on its surroundings")
        scope = dict(self._api.names.namespace)
        output = sys.stdout = io.StringIO()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            name = ""
            if scenario.value:
                exec(text := f"sys.stdin = io.StringIO({write_literal(scenario.value)})", scope)
                recording.lines.append(Line(text))
            for text in self._api.names.defined_for(source):
                exec(compiled(text, "exec"), scope)
                recording.lines.append(Line(text))
            for step in scenario.args:
                recording.played += 1
                name = self._step(step, scenario, name, scope, recording, (warned, output)) or name
                if recording.failure or not recording.usable:
                    break
            if recording.played > 1 and recording.usable and not recording.suspect:
                # After calls that give nothing back, what they did to the subject is the result.
                changed = not recording.failure and recording.results[-1][1] is None
                recording.lines += [
                    Line(text, spare or not changed) for text, spare in self.observer.lines(name, scope[name])
                ]
            if self._api.subject.guard.used_folder and not recording.suspect:
                recording.lines += self.observer.files(source)
            # Looking at a result, too, may warn or print.
            recording.usable = recording.usable and not warned and not output.tell()
        recording.sets_context = self._api.subject.state.has_set_context()

    def _step(
        self,
        step: Expr,
        scenario: Expr,
        subject: str,
        scope: dict[str, Any],
        recording: Recording,
        noise: tuple[Any, Any],
    ) -> str:
        """Returns the name that the scenario's first result was given."""
        api = self._api
        entry = api.entries[step.value] if step.form == "call" else None
        recording.entries.append(
            actual := self._actual(entry, scope[subject]) if entry and step.args[:1] == (SUBJECT,) else entry
        )
        held = self._hold_arguments(step, subject, scope)
        plain = text = recording.last = api.write(step, subject)
        if held:
            named = functools.reduce(lambda call, each: put(call, (each[0],), code(each[1])), held, step)
            text = api.write(named, subject)
        wrapper, value = "{}", None
        try:
            for _, variable, source in held:
                scope[variable] = eval(compiled(source, "eval"), scope)
            program = compiled(text, "exec" if entry and entry.statement else "eval")
            value = eval(program, scope)
            if opener := _opener(value):
                wrapper = opener
                value = eval(compiled(opener.format("_"), "eval"), scope, {"_": value})
            elif hasattr(type(value), "__next__") and (
                len(scenario.args) == 1 or subject or not self.observer.is_ours(value)
            ):
                wrapper = "list({})"
                value = list(islice(value, MAX_ITEMS + 1))
                if len(value) > MAX_ITEMS:
                    wrapper, value = f"list(itertools.islice({{}}, {_ENDLESS_ITEMS}))", value[:_ENDLESS_ITEMS]
        except (Exception, SystemExit) as error:
            recording.last = wrapper.format(plain)
            self._raised(error, step, scenario, recording, noise)
            return ""
        altered = [each for each in held if scope[each[1]] != eval(compiled(each[2], "eval"), scope)]
        if altered:
            recording.lines += [Line(f"{variable} = {source}") for _, variable, source in held]
        call = recording.last = wrapper.format(text if altered else plain)
        recording.results.append((substitute(step, scenario.args[0]) if wrapper == "{}" else code(""), value))
        name = "result"
        if not subject:
            named_classes = filter(None, map(api.names.of, type(value).__mro__[:-1]))
            recording.subject = next(named_classes, type(value).__name__)
            if self.observer.is_ours(value) or len(scenario.args) > 1:
                name = api.names.variable(snake_case(type(value).__name__))
        scope[name] = value
        self._gave(
            call,
            name,
            value,
            recording,
            noise,
            self._says_nothing(actual, value),
            len(scenario.args) > 1 and not subject,
        )
        for _, variable, _ in altered:
            recording.lines += self.observer.lines(variable, scope[variable])
        return "" if subject else name

    def _actual(self, entry: EntryPoint, receiver: Any) -> EntryPoint:
        """A step that was made for one class may have met another."""
        method, names = entry.key.rpartition(".")[2], self._api.names
        keys = (f"{names.of(cls)}.{method}" for cls in type(receiver).__mro__ if entry.receiver)
        return next(filter(None, map(self._api.entries.get, keys)), entry)

    def _says_nothing(self, entry: EntryPoint | None, value: Any) -> bool:
        return bool(entry and (entry.statement or (value is None and (entry.is_procedure or not entry.function))))

    def _hold_arguments(self, step: Expr, subject: str, scope: dict[str, Any]) -> list[tuple[int, str, str]]:
        """Arguments that the call might change in place get a name, so that the test can look at them after."""
        return [
            (index, self._api.names.variable(f"{name}_given" if name in ("result", subject) else name), source)
            for index, (name, arg) in enumerate(zip(step.names, step.args, strict=False))
            if arg.form in ("list", "dict", "set") and name.isidentifier()
            if "(" not in (source := self._api.write(arg)) and "lambda" not in source
        ]

    def _gave(
        self,
        call: str,
        name: str,
        value: Any,
        recording: Recording,
        noise: tuple[Any, Any],
        statement: bool,
        keep: bool,
    ) -> None:
        start, after = self._noise(*noise)
        checks = [] if statement else self.observer.lines(name, value)
        if keep:  # the steps that follow are what the test is about
            checks = []
        bare = _without_brackets(call)
        if statement or (not checks and not keep):
            recording.lines.append(Line(_within(start, bare)))
        elif len(checks) == 1 and not (start or keep) and checks[0].text.startswith(f"assert {name} "):
            recording.lines.append(Line(f"assert {call}{checks[0].text[len(name) + 7 :]}"))
        else:
            recording.lines += [Line(_within(start, f"{name} = {bare}")), *checks]
        recording.lines += after

    def _raised(
        self, error: BaseException, step: Expr, scenario: Expr, recording: Recording, noise: tuple[Any, Any]
    ) -> None:
        failure = recording.failure = examine(error, self._api.subject)
        recording.suspect, meant = self._judge(failure, calls := scenario.args[: recording.played])
        meant_for = [self._api.entries[each.value] if each.form == "call" else None for each in calls]
        if any(
            one and other and one.function != other.function
            for one, other in zip(meant_for, recording.entries, strict=True)
        ):
            recording.suspect = False
        kind = next(filter(None, map(self._api.names.of, type(error).__mro__)))
        recording.usable = bool(meant or recording.suspect) and (failure.deliberate or kind != "Exception")
        if recording.suspect:
            recording.lines.append(Line(recording.last))
            self._noise(*noise)
            return
        start, after = self._noise(*noise)
        message = f"assert str(caught.value) == {write_literal(str(error))}" if failure.deliberate else ""
        if isinstance(error, SystemExit) and (status := self.observer.lines("caught.value.code", error.code)):
            message = status[0].text
        checks = [Line(message)] if message and self.observer.is_stable(message) else []
        if checks and self.observer.is_ours(error):
            checks += [Line(text, True) for text, _ in self.observer.lines("caught.value", error) if "value." in text]
        start.append(f"pytest.raises({kind}) as caught" if checks else f"pytest.raises({kind})")
        recording.lines += [Line(_within(start, _without_brackets(recording.last))), *checks, *after]

    def _judge(self, failure: ObservedFailure, calls: Sequence[Expr]) -> tuple[bool, bool]:
        """An accident on input that nothing promises to take is neither a bug nor worth a test."""
        # Arguments that suit one class's method may have gone to another's of the same name.
        entry = self._api.entries[calls[-1].value] if calls[-1].form == "call" else None
        is_astray = entry and entry.receiver and entry.function not in failure.functions
        suspect = not is_astray and any(
            failure.is_suspect(strictly)
            and all(self._public_api.is_documented_use(call, strictly=strictly) for call in calls)
            for strictly in (True, False)
        )
        is_meant = failure.inside and (failure.deliberate or failure.expected)
        return suspect, is_meant and not isinstance(failure.error, AssertionError)

    def _noise(self, warned: list[warnings.WarningMessage], output: io.StringIO) -> tuple[list[str], list[Line]]:
        """The context managers that a call needs for what it warned of and printed, and the checks of those."""
        managers, checks = [], []
        if warned:
            managers.append(f"pytest.warns({self._api.names.of(warned[0].category) or 'Warning'}) as warned")
            checks.append(f"assert str(warned[0].message) == {write_literal(str(warned[0].message))}")
            warned.clear()
        if output.tell():
            managers.append("contextlib.redirect_stdout(io.StringIO()) as output")
            checks.append(f"assert output.getvalue() == {write_literal(output.getvalue())}")
            output.seek(0)
            output.truncate()
        return managers, [Line(check) for check in checks if self.observer.is_stable(check)]


def _opener(value: Any) -> str:
    """What a test has to put around a call for the function's body to run at all."""
    if type(value) is CoroutineType:
        return "asyncio.run({})"
    if type(value) is AsyncGeneratorType:
        return "asyncio.run(collected({}))"
    if type(value).__module__ != "contextlib":
        return ""
    if isinstance(value, contextlib.AbstractAsyncContextManager):
        return "asyncio.run(entered_async({}))"
    return "entered({})" if isinstance(value, contextlib.AbstractContextManager) else ""


def _without_brackets(call: str) -> str:
    """Those around all of an operation, and not the first and last of `(a | b).add(c)`."""
    if call.startswith("(") and call.endswith(")"):
        with contextlib.suppress(SyntaxError):
            compiled(call[1:-1], "eval")
            return call[1:-1]
    return call


def _within(managers: list[str], statement: str) -> str:
    return f"with {', '.join(managers)}:\n{textwrap.indent(statement, '    ')}" if managers else statement
