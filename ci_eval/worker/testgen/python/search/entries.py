"""A way to call into code: a function, a constructor, a method, a property or an operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .expressions import code, literal
from .kinds import ANY, FILE_NAME, FILE_TEXT, INT, PATH, STR, ValueKind, union

RECEIVER = "<self>"


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: ValueKind
    optional: bool = False
    style: str = "either"  # or "positional", "keyword", "*", "**"
    declared: ValueKind | None = None  # by a hint or the docstring


@dataclass(frozen=True)
class EntryPoint:
    key: str
    # Ends in "(" if the arguments follow as in a call. `{0}` is the receiver.
    template: str
    parameters: tuple[Parameter, ...]
    label: str = ""  # for a test's name
    function: str = ""  # in the module under test; empty if this only builds arguments
    receiver: str = ""  # a class's name
    statement: bool = False
    is_procedure: bool = False  # it returns nothing, so that its `None` says nothing

    def parameter(self, name: str) -> Parameter | None:
        exact = (each for each in self.parameters if name in (each.name, each.style))
        return next(exact, None) or next((each for each in self.parameters if each.style == "**"), None)

    def write(self, names: Sequence[str], parts: Sequence[str]) -> str:
        if not self.template.endswith("("):
            return self.template.format(*parts)
        start = int(bool(self.receiver))
        written = []
        by_position = True
        spread = "*" in names
        for index in range(start, len(parts)):
            name = names[index]
            expected = self.parameters[index] if index < len(self.parameters) else None
            in_place = expected is not None and expected.name == name and expected.style != "keyword"
            plain = expected and (expected.style == "positional" or not expected.optional or spread or index == start)
            by_position = by_position and bool(name == "*" or (in_place and plain))
            written.append(parts[index] if by_position or name == "*" else f"{name}={parts[index]}")
        return f"{self.template.format(*parts[:start])}{', '.join(written)})"


_BINARY = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "matmul": "@",
}
# Special method -> the expression that calls it. A trailing ";" marks a statement.
OPERATORS = {
    **{f"__{name}__": f"({{0}} {sign} {{1}})" for name, sign in _BINARY.items()},
    **{f"__r{name}__": f"({{1}} {sign} {{0}})" for name, sign in list(_BINARY.items())[6:]},
    **{f"__i{name}__": f"operator.i{name}({{0}}, {{1}})" for name in list(_BINARY)[6:]},
    **{f"__{name}__": f"{name}({{0}})" for name in ("len", "str", "repr", "bool", "int", "float", "abs", "bytes")},
    **{f"__{name}__": f"{name}({{0}})" for name in ("iter", "next", "reversed", "round")},
    **{f"__{name}__": f"copy.{name}({{0}})" for name in ("copy", "deepcopy")},
    **dict.fromkeys(("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"), "copy.deepcopy({0})"),
    "__neg__": "(-{0})",
    "__pos__": "(+{0})",
    "__invert__": "(~{0})",
    "__index__": "operator.index({0})",
    "__hash__": "(hash({0}) == hash({1}))",
    "__format__": "format({0}, {1})",
    "__contains__": "({1} in {0})",
    "__getitem__": "{0}[{1}]",
    "__missing__": "{0}[{1}]",
    "__setitem__": "{0}[{1}] = {2};",
    "__delitem__": "del {0}[{1}];",
    "__call__": "{0}(",
    **{f"__{name}__": f"{{0}}.__{name}__(" for name in ("get", "set", "delete")},
    "__getattr__": "getattr({0}, {1})",
    **dict.fromkeys(("__enter__", "__exit__"), "entered({0})"),
    **dict.fromkeys(("__aenter__", "__aexit__"), "entered_async({0})"),
    **dict.fromkeys(("__aiter__", "__anext__"), "collected({0})"),
}
OPERATOR_LABELS = {"__eq__": "equality", "__ne__": "inequality", "__lt__": "less_than", "__le__": "at_most"}
OPERATOR_LABELS |= {"__gt__": "greater_than", "__ge__": "at_least", "__init__": "", "__new__": ""}


def _among(*values: object) -> ValueKind:
    return ValueKind("choice", tuple(map(literal, values)))


def _builder(name: str, *parameters: Parameter) -> EntryPoint:
    return EntryPoint(name, f"{name}(", parameters)


_DATE = (
    Parameter("year", _among(2000, 2020, 2021, 2024, 1999, 1970, 1, 9999)),
    Parameter("month", _among(*range(1, 13))),
    Parameter("day", _among(1, 2, 10, 15, 28, 29, 30, 31)),
)
_ZONES = (code("datetime.timezone.utc"), code("datetime.timezone(datetime.timedelta(hours=-5, minutes=-30))"))
_TIME = (
    Parameter("hour", _among(0, 1, 9, 12, 23), True),
    *(Parameter(name, _among(0, 1, 30, 59), True) for name in ("minute", "second")),
    Parameter("microsecond", _among(0, 1, 500000, 999999), True),
    Parameter("tzinfo", ValueKind("choice", _ZONES), True, "keyword"),
)
_SPANS = ("days", "seconds", "microseconds", "minutes", "hours", "weeks")
# Constructors of the standard library, whose signatures cannot be read or say too little.
BUILDERS = (
    _builder("datetime.date", *_DATE),
    _builder("datetime.time", *_TIME),
    _builder("datetime.datetime", *_DATE, *_TIME),
    _builder("datetime.timedelta", *(Parameter(name, INT, True, "keyword") for name in _SPANS)),
    _builder("decimal.Decimal", Parameter("value", _among("0", "1", "-1", "2.5", "0.001", "1000", "-12.75"))),
    _builder("pathlib.Path", Parameter("path", union([_among("a", "a/b.txt", "../c.tar.gz", ""), PATH]))),
    _builder("make_file", Parameter("name", FILE_NAME), Parameter("text", FILE_TEXT)),
    _builder(
        "make_folder", Parameter("name", FILE_NAME), Parameter("files", ValueKind("dict", (FILE_NAME, FILE_TEXT)))
    ),
    _builder("types.SimpleNamespace", Parameter("attributes", ANY, True, "**")),
    _builder("json.dumps", Parameter("data", ANY, style="positional")),
    EntryPoint("ast.stmt", "ast.parse({0}).body[0]", (Parameter("source", ValueKind("python", ("stmt",))),)),
    EntryPoint("ast.expr", 'ast.parse({0}, mode="eval").body', (Parameter("source", ValueKind("python", ("expr",))),)),
    _builder("ast.parse", Parameter("source", ValueKind("python", ("Module",)))),
    _builder("uuid.UUID", Parameter("int", _among(0, 1, 2**127), style="keyword")),
    _builder("io.StringIO", Parameter("text", STR, style="positional")),
    _builder("re.compile", Parameter("pattern", _among("a", r"\d+", r"\s+", "[^a-z]+"))),
    _builder("iter", Parameter("items", ValueKind("list", (ANY,)), style="positional")),
    _builder("slice", *(Parameter(name, _among(None, 0, 1, 2, 3, -1), style="positional") for name in "ab")),
    _builder("bytearray", Parameter("data", ValueKind("bytes"), style="positional")),
    _builder("complex", Parameter("real", INT), Parameter("imag", INT)),
    EntryPoint("datetime.tzinfo", "{0}", (Parameter("zone", ValueKind("choice", _ZONES)),)),
    EntryPoint("re.Pattern", "re.compile(", (Parameter("pattern", _among("a", r"\d+", r"\s+", "[^a-z]+")),)),
)
# For a function that returns a function.
CALL_RESULT = EntryPoint(
    "function()", "{0}(", (Parameter(RECEIVER, ANY), Parameter("args", ANY, True, "*")), "called", receiver="function"
)
