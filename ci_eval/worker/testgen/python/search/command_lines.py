"""A project's commands: their entry points, the options that they declare, and the command lines in the docs."""

from __future__ import annotations

import ast
import importlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..inspecting import inspectable_vars, look_up
from ..subject import CodeUnderTest
from .api import Api
from .documents import Document
from .entries import EntryPoint, Parameter
from .expressions import Expr, literal, put, scenario
from .kinds import ValueKind
from .values import Values

_SCRIPT = re.compile(r"""([\w-]+)["']?\s*=\s*["']?([\w.]+):(\w+)""")
_SCRIPTS_SECTION = re.compile(r"(?:console_scripts|\.scripts\])(.{0,600})", re.DOTALL)
_DECLARES = frozenset(("add_argument", "add_option", "option", "argument", "Option", "add_parser", "command"))
_TAKES_NO_VALUE = re.compile(r"store_(true|false|const)|append_const|is_flag|flag_value|count|help'|version'")
# Switches with which a program does without the network or a user.
_UNATTENDED = re.compile(r"(?<![\w-])--(?:offline|dry-run|no-input|non-?interactive|ignore-stdin|yes|batch)(?![\w=-])")
_MAX_EXAMPLES = 150


class Option(NamedTuple):
    flag: str  # or the name of a subcommand
    takes_value: bool = False
    values: tuple[str, ...] = ()  # its choices and its default


class Commands:
    def __init__(self, api: Api, documents: Sequence[Document]) -> None:
        """Adds an entry to `api` for each."""
        self.entries: list[EntryPoint] = []
        self.examples: list[Expr] = []
        every = list(_entry_points(api.subject))
        found = {id(main): (module, name, main) for _, module, name, main in every}
        self.options = list(dict.fromkeys(_options(api.subject))) if found else []
        known = [*(each.flag for each in self.options), *(each.text for each in documents if found)]
        self._unattended = list(map(literal, dict.fromkeys(_UNATTENDED.findall(" ".join(known)))))
        for module, name, main in found.values():
            programs = [program for program, _, _, other in every if other is main]
            text = api.names.bind(module, name, main)
            parameters = (Parameter("arguments", ValueKind("command line")),)
            entry = EntryPoint(f"{text} command", f"run_command({text}, {{0}})", parameters, f"{name}_command")
            self.entries.append(api.entries.setdefault(entry.key, entry))
            lines = dict.fromkeys([(), ("--help",), *_shown_in(documents, api.subject, programs)])
            for line in list(lines)[:_MAX_EXAMPLES]:
                arguments = Expr("list", None, tuple(map(literal, line)))
                self.examples.append(scenario(Expr("call", entry.key, (arguments,), ("arguments",))))
                shown = (Option(each) for each in line if each.startswith("--"))
                self.options += [each for each in shown if all(each.flag != other.flag for other in self.options)]

    def arguments_of(self, tried: Expr) -> Expr | None:
        """None if the scenario runs no command."""
        first = tried.args[0]
        is_command = first.form == "call" and any(first.value == each.key for each in self.entries)
        return first.args[0] if is_command and first.args[0].form == "list" else None

    def has_other_than_text(self, tried: Expr) -> bool:
        """A mutation may put a number among a command's arguments, which no shell can."""
        arguments = self.arguments_of(tried)
        return bool(
            arguments and any(each.form == "literal" and type(each.value) is not str for each in arguments.args)
        )

    def unattended(self, tried: Expr) -> Expr | None:
        """A command with the switches that it lacks, if there are any."""
        arguments = self.arguments_of(tried)
        lacking = [each for each in self._unattended if arguments and each not in arguments.args]
        return put(tried, (0, 0), Expr("list", None, (*arguments.args, *lacking))) if arguments and lacking else None


def draw_arguments(
    options: Sequence[Option], values: Values, draw_path: Callable[[], Expr], words: Collection[str], count: int
) -> Expr:
    """By choice options that `words` name, as a condition does with `args.dry_run`."""
    rng, drawn = values.rng, []
    near = [each for each in options if each.flag.lstrip("-").replace("-", "_") in words]
    for _ in range(count):
        option = (
            rng.choice(near if near and rng.random() < 0.5 else options) if options and rng.random() < 0.75 else None
        )
        drawn += [literal(option.flag)] if option else []
        if option and option.values and rng.random() < 0.7:
            drawn.append(literal(rng.choice(option.values)))
        elif not option or option.takes_value:
            drawn.append(draw_path() if rng.random() < 0.4 else literal(values.string()))
    return Expr("list", None, tuple(drawn))


def _entry_points(subject: CodeUnderTest) -> Iterator[tuple[str, str, str, Any]]:
    """The name of each program, and the module, name and value of what it calls."""
    tops = [top.__name__ for top in subject.tops]
    named = [(top, f"{top}.__main__", "main") for top in tops]
    for name in ("pyproject.toml", "setup.cfg", "setup.py"):
        with suppress(OSError, ValueError), open(os.path.join(subject.root, name), encoding="utf-8") as file:
            named += [each for section in _SCRIPTS_SECTION.findall(file.read()) for each in _SCRIPT.findall(section)]
    for program, module, name in reversed(named):
        if module.partition(".")[0] in tops and callable(main := look_up(_imported(subject, module), name)):
            yield program, module, name, main
    for each in subject.files:
        is_script = "__main__" in each.source and "main" in vars(each.module)
        commands = {name: value for name, value in inspectable_vars(each.module).items() if _is_click_command(value)}
        inner = [id(inner) for value in commands.values() for inner in getattr(value, "commands", {}).values()]
        commands = {name: value for name, value in commands.items() if id(value) not in inner}
        for name, value in commands.items() or [("main", vars(each.module).get("main"))] * is_script:
            if callable(value):
                yield each.name.rpartition(".")[2], each.name, name, value


def _is_click_command(value: object) -> bool:
    """Flask's need an application around them."""
    libraries = {
        cls.__module__.partition(".")[0] for cls in type(value).__mro__ if cls.__name__ in ("Command", "Typer")
    }
    return bool(libraries & {"click", "typer"}) and "flask" not in sys.modules


def _imported(subject: CodeUnderTest, module: str) -> Any:
    """None if it is missing, or would start the program."""
    paths = [os.path.join(root, *module.split(".")) + ".py" for root in subject.import_roots]
    path = next(filter(os.path.isfile, paths), None)
    if module not in sys.modules and path and not subject.try_imports({module: path}):
        importlib.import_module(module)
    return sys.modules.get(module)


def _options(subject: CodeUnderTest) -> Iterator[Option]:
    """From the parsers that modules keep, and from the calls that build others."""
    for module in subject.project:
        for value in inspectable_vars(module).values():
            for action in getattr(value, "_actions", ()) if hasattr(type(value), "parse_args") else ():
                choices = sorted(map(str, action.choices or ())) if hasattr(action.choices, "__len__") else []
                yield from (Option(flag, action.nargs != 0, tuple(choices[:8])) for flag in action.option_strings[:1])
    for node in (each for file in subject.files for each in ast.walk(file.tree)):
        if isinstance(node, ast.FunctionDef) and any(".command" in ast.unparse(each) for each in node.decorator_list):
            yield Option(node.name.replace("_", "-"))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _DECLARES:
            names = [each.value for each in node.args if isinstance(each, ast.Constant) and isinstance(each.value, str)]
            settings = [each for each in node.keywords if each.arg in ("choices", "default", "type")]
            constants = (each for setting in settings for each in ast.walk(setting) if isinstance(each, ast.Constant))
            values = tuple(str(each.value) for each in constants if type(each.value) in (str, int))
            flags = " ".join(ast.unparse(each) for each in node.keywords if each.arg != "help")
            if names and getattr(node.func, "attr", "") in ("add_parser", "command"):
                yield Option(names[0])
            elif names and (flag := max(names, key=lambda each: each.startswith("--"))).startswith("-"):
                is_switch = "/" in flag or bool(_TAKES_NO_VALUE.search(flags))
                yield Option(flag.partition("/")[0], not is_switch, () if is_switch else values)


def _shown_in(documents: Sequence[Document], subject: CodeUnderTest, programs: list[str]) -> Iterator[tuple[str, ...]]:
    names = "|".join([*map(re.escape, programs), *(f"python3? -m {top.__name__}" for top in subject.tops)])
    for document in documents:
        for line in re.findall(rf"^[ $]*(?:{names}) +([^|<>#\n]+)", document.text.replace("\\\n", " "), re.MULTILINE):
            with suppress(ValueError):
                yield tuple(shlex.split(line))
