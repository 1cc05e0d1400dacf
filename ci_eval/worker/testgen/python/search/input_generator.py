"""Builds fresh expressions: arguments of a kind, calls, and whole scenarios, by the docs and the code's own use."""

from __future__ import annotations

from dataclasses import replace

from .command_lines import draw_arguments
from .entries import RECEIVER, EntryPoint, Parameter
from .expressions import SUBJECT, Expr, code, literal, scenario
from .kinds import ANY, BOOL, CALLABLE, CLASS, FLOAT, INT, NONE, PATH, STR, ValueKind, conforms
from .made_up_files import FileGenerator
from .search_memory import SearchMemory
from .static_analysis import StaticAnalysis
from .text_mutator import TextMutator
from .values import Values

_MAX_DEPTH = 4
_MAX_OPTIONS = 3
_NO_CLUES = {"re", "json", "dumps", "types", "parse"}
_ANYTHING = (
    *(INT,) * 5,
    *(STR,) * 6,
    *(FLOAT, FLOAT, BOOL, NONE, NONE, CALLABLE, ValueKind("bytes")),
    *(ValueKind("list", (ANY,)),) * 3,
    *(
        ValueKind("tuple", (ANY,)),
        ValueKind("dict", (ANY, ANY)),
        ValueKind("dict", (STR, ANY)),
        ValueKind("set", (INT,)),
    ),
)
_ITEMS = (
    INT,
    INT,
    INT,
    STR,
    STR,
    STR,
    FLOAT,
    ANY,
    ValueKind("list", (INT,)),
    ValueKind("record", (STR, INT)),
    ValueKind("dict", (STR, INT)),
)
_CALLABLES = (
    *("lambda x: x", "lambda x: x * 2", "lambda x: x % 2 == 0", "lambda x: x > 1", "lambda a, b: a + b", "lambda: 7"),
    *("lambda *args, **kwargs: (args, kwargs)", "lambda *args: None", "str", "len", "sum", "max", "list", "str.upper"),
)


class InputGenerator:
    def __init__(self, analysis: StaticAnalysis, memory: SearchMemory, values: Values) -> None:
        self.api = api = analysis.api
        self.texts = TextMutator(analysis, memory.texts, values)
        self._analysis = analysis
        self._files = FileGenerator(analysis, values, self.texts)
        self._public = analysis.public_api.public
        self.memory = memory
        self.values = values
        self.rng = values.rng
        self._classes = sorted(name for name, made in api.makers.items() if any(each.function for each in made))
        # The standard library's classes that the module imports are likely to be what it takes.
        scope = {name: None for file in api.subject.files for name in vars(file.module)}
        self._classes += [name for name in api.makers if "." in name and {*name.split(".")} & scope.keys() - _NO_CLUES]
        self._classes += analysis.samples.classes

    def scenario(self, entry: EntryPoint) -> Expr:
        if not entry.receiver:
            return scenario(self.call(entry, 0))
        steps = [self.step(entry)]
        while self.rng.random() < 0.3 and len(steps) < 4:
            steps.insert(0, self.step(self.rng.choice(self.api.methods[entry.receiver])))
        return scenario(self.draw(ValueKind("instance", (entry.receiver,)), 0), *steps)

    def step(self, entry: EntryPoint) -> Expr:
        return self.call(entry, 0, SUBJECT)

    def call(self, entry: EntryPoint, depth: int, receiver: Expr | None = None) -> Expr:
        """Often like one that the code was seen to make itself."""
        rng, seen = self.rng, self.memory.calls.get(entry.function)
        like = rng.choice(seen) if seen and rng.random() < (0.5 if entry.key in self._public else 0.95) else None
        optional = [each for each in entry.parameters if each.optional and each.style in ("either", "keyword")]
        if like is None and len(optional) <= _MAX_OPTIONS:
            return self._call_with_any_options(entry, depth, receiver)
        extra = rng.sample(optional, min(len(optional), rng.choice((0, 0, 1) if like else (0, 1, 1, 2, _MAX_OPTIONS))))
        pairs = []
        for each in entry.parameters:
            given = (like or {}).get(each.name)
            if each.name == RECEIVER and receiver:
                pairs.append((RECEIVER, receiver))
            elif given and each not in extra and not (each.optional and rng.random() < 0.4):
                pairs.append((each.name, given if isinstance(given, Expr) else self.draw(given, depth + 1)))
            elif not each.optional or each in extra:
                pairs.append((each.name, self.argument(each, depth + 1)))
        return Expr("call", entry.key, tuple(value for _, value in pairs), tuple(name for name, _ in pairs))

    def _call_with_any_options(self, entry: EntryPoint, depth: int, receiver: Expr | None) -> Expr:
        rng = self.rng
        appetite = rng.choice((0.0, 0.25, 0.5, 0.9))
        spread = any(each.style == "*" for each in entry.parameters) and rng.random() < 0.8
        pairs = []
        for each in entry.parameters:
            if each.name == RECEIVER and receiver:
                pairs.append((RECEIVER, receiver))
            elif each.style == "*":
                kind = self._settle(each.kind)
                pairs += [("*", self.draw(kind, depth + 1)) for _ in range(rng.randint(1, 3) * spread)]
            elif each.style == "**":
                if rng.random() < appetite:
                    option = self.option(entry, each)
                    pairs.append((option.name, self.draw(option.kind, depth + 1)))
            elif not each.optional or rng.random() < appetite or (spread and each.style != "keyword"):
                pairs.append((each.name, self.argument(each, depth + 1)))
        return Expr("call", entry.key, tuple(value for _, value in pairs), tuple(name for name, _ in pairs))

    def option(self, entry: EntryPoint, kwargs: Parameter) -> Parameter:
        """One of `**kwargs`."""
        related = self.api.makers.get(entry.receiver or entry.key, []) or self.api.own
        words = [each.name for each in self.rng.choice(related or [entry]).parameters] + self.values.near.strings[:40]
        name = self.rng.choice([word for word in words if word.isidentifier() and word.isascii()] or ["name"])
        return replace(kwargs, name=name, style="keyword")

    def argument(self, parameter: Parameter, depth: int) -> Expr:
        rng, kind = self.rng, parameter.kind
        if parameter.name == RECEIVER:
            return self.draw(kind, depth)
        known = self.api.values.get(parameter.name)
        if known and rng.random() < (0.6 if parameter.optional else 0.25):
            value = rng.choice(known)
            if value.form == "list" and rng.random() < 0.5:
                return value._replace(args=(*value.args, *rng.choice(known).args)[:8])
            if not parameter.declared or value.form != "literal" or conforms(value, parameter.declared):
                return value
        if not parameter.optional and takes_text(parameter) and rng.random() < 0.4:
            return literal(self.texts.passage())
        earlier = self.memory.arguments.get(parameter.name)
        if earlier and rng.random() < (0.15 if parameter.declared else 0.45):
            return rng.choice(earlier)
        return self.draw(kind, depth)

    def draw(self, kind: ValueKind, depth: int) -> Expr:
        rng, values, name = self.rng, self.values, kind.name
        if name == "union":
            return self.draw(rng.choice(kind.parts), depth)
        if name == "any":
            if values.near.named and rng.random() < 0.1:
                return code(rng.choice(values.near.named))
            return self.draw(self._settle(kind) if depth < _MAX_DEPTH else rng.choice((INT, STR)), depth)
        if name == "str":
            earlier = rng.choice(self.memory.results) if self.memory.results and rng.random() < 0.15 else None
            return earlier if earlier and type(earlier.value) is str else literal(values.string())
        if name == "int":
            return literal(values.integer())
        if name == "float":
            return literal(values.real())
        if name == "bytes":
            return literal(values.string().encode(errors="replace"))
        if name in ("bool", "NoneType"):
            return literal(rng.random() < 0.5 if name == "bool" else None)
        if name == "callable" and rng.random() < 0.15:
            return code(rng.choice(self._analysis.samples.functions))
        if kind == CLASS:
            return code(rng.choice(["int", "str", "list", "dict", *self._analysis.samples.classes * 2]))
        if name in ("path", "file name", "file text"):
            return self._files.draw(kind)
        if name == "command line":
            return self._command_line(rng.randint(1, 4))
        if name in ("keyed", "stub"):
            return self._with_members(kind, depth)
        if name in ("python", "syntax"):
            return self._analysis.python_samples.draw(kind, rng)
        if name == "dict" and self.memory.mappings and rng.random() < 0.15:
            return rng.choice(self.memory.mappings)
        if name in ("choice", "callable"):
            chosen: Expr = rng.choice(kind.parts) if kind.parts else code(rng.choice(_CALLABLES))
            return chosen
        if name == "instance":
            return self._instance(kind.parts[0], depth)
        if name == "record":
            return Expr("tuple", None, tuple(self.draw(part, depth + 1) for part in kind.parts))
        if name == "iterator":
            return Expr("call", "iter", (self.draw(ValueKind("list", kind.parts), depth),), ("items",))
        parts = [rng.choice(_ITEMS) if part == ANY else part for part in kind.parts]
        if name in ("dict", "set") and kind.parts[0] == ANY:
            parts[0] = rng.choice((INT, STR, STR))
        count = rng.choice((0, 1, 2, 2, 3, 3, 4, 6)) if depth < _MAX_DEPTH - 1 else rng.randrange(3)
        items = tuple(self.draw(part, depth + 1) for _ in range(count) for part in parts)
        # The order of a set of strings changes from run to run, and so may all that comes of it.
        return Expr(name, None, items[:1] if name == "set" and kind.parts == (STR,) else items)

    def _with_members(self, kind: ValueKind, depth: int) -> Expr:
        members = [each for each in kind.parts if kind.name == "stub" or self.rng.random() < 0.85]
        values = [self.argument(Parameter(name, part, True), depth + 1) for name, part in members]
        names = [name for name, _ in members]
        if kind.name == "stub":
            return Expr("call", "types.SimpleNamespace", tuple(values), tuple(names))
        return Expr(
            "dict", None, tuple(each for pair in zip(map(literal, names), values, strict=True) for each in pair)
        )

    def vary_arguments(self, arguments: Expr) -> Expr:
        """Of a command: with one more option or operand."""
        extra = self._command_line(1).args
        place = self.rng.choice((0, len(arguments.args)))
        return arguments._replace(args=(*arguments.args[:place], *extra, *arguments.args[place:]))

    def _command_line(self, count: int) -> Expr:
        words = self.texts.clues.words if self.texts.clues else ()
        return draw_arguments(
            self._analysis.commands.options, self.values, lambda: self._files.draw(PATH), words, count
        )

    def _settle(self, kind: ValueKind) -> ValueKind:
        while kind.name == "union":
            kind = self.rng.choice(kind.parts)
        if kind == ANY and self._classes and self.rng.random() < 0.2:
            return ValueKind("instance", (self.rng.choice(self._classes),))
        return self.rng.choice(_ANYTHING) if kind == ANY else kind

    def _instance(self, name: str, depth: int) -> Expr:
        known, makers = self.memory.instances.get(name), self.api.makers.get(name)
        if known and (self.rng.random() < 0.5 or self.rng.random() < 0.75 or not makers or depth >= _MAX_DEPTH):
            return self.rng.choice(known)
        if makers and depth < _MAX_DEPTH + 2:
            return self.call(self.rng.choice(makers), depth)
        members = getattr(self.api.names.namespace.get(name), "__members__", None)
        return code(f"{name}.{self.rng.choice(list(members))}") if members else self.draw(ANY, _MAX_DEPTH)


def takes_text(parameter: Parameter) -> bool:
    return _has_text(parameter.declared or parameter.kind)


def _has_text(kind: ValueKind) -> bool:
    return kind == STR or kind.name == "any" or (kind.name == "union" and any(map(_has_text, kind.parts)))
