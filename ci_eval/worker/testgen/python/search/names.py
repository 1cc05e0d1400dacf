"""What a test calls each object, and the imports that go with it."""

from __future__ import annotations

import builtins
import importlib
import keyword
import re
import sys
from types import FunctionType
from typing import Any

from ..inspecting import inspectable_vars, is_inspectable
from ..subject import CodeUnderTest

_HELPERS = (
    *("asyncio", "collections", "contextlib", "copy", "datetime", "decimal", "fractions", "importlib", "io"),
    *("itertools", "math", "operator", "pathlib", "pytest", "re", "uuid"),
    *("ast", "dataclasses", "enum", "json", "sys", "types", "typing"),
)
# For what takes a statement, where a scenario has room only for an expression.
_FUNCTIONS = {
    "entered": "def entered(manager):\n    with manager as value:\n        return value",
    "entered_async": "async def entered_async(manager):\n    async with manager as value:\n        return value",
    "collected": "async def collected(items):\n    return [item async for item in items]",
    "make_file": """\
def make_file(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text, "utf-8")
    return name""",
    "make_folder": """\
def make_folder(name, files):
    pathlib.Path(name).mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        make_file(f"{name}/{path}", text)
    return name""",
    "run_command": '''\
def run_command(main, arguments):
    """Its exit status, and what it printed."""
    before, output = sys.argv.copy(), io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    sys.argv[:] = ["program", *arguments]
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            status = main()
    except SystemExit as stop:
        status = stop.code
    finally:
        sys.argv[:] = before
    return status, output.buffer.getvalue().decode()''',
}
_LOCALS = ("result", "caught", "output", "warned", "value", "other", "given", "example", "seed", "settings", "st")
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


class Names:
    def __init__(self, subject: CodeUnderTest) -> None:
        self.namespace: dict[str, Any] = {name: importlib.import_module(name) for name in _HELPERS}
        self._imports = {name: f"import {name}" for name in _HELPERS}
        self._texts: dict[int, str] = {}
        # Classes and functions from the docs' examples, which a test has to define for itself.
        self.definitions: dict[str, tuple[str, ...]] = {}
        self._spells_modules = subject.is_package
        self._imports |= _FUNCTIONS
        exec("\n".join(_FUNCTIONS.values()), self.namespace)
        if subject.is_package:
            self._bind_exports(subject)
        for module in dict.fromkeys([*subject.neighbours, *subject.project]):
            for name, value in inspectable_vars(module).items():
                is_named = isinstance(value, FunctionType | type) or hasattr(type(value), "cache_info")
                if (is_named or is_wrapper(value)) and getattr(value, "__module__", None) == module.__name__:
                    self.bind(module.__name__, name, value)

    def _bind_exports(self, subject: CodeUnderTest) -> None:
        """Under the names that users know, and not those of the modules that define them."""
        packages = [each for each in subject.project if "__path__" in vars(each) and "._" not in each.__name__]
        for top in subject.tops:
            self.namespace[top.__name__], self._imports[top.__name__] = top, f"import {top.__name__}"
        for module in dict.fromkeys([*subject.tops, *packages]):
            for name, value in subject.exports(module).items():
                if module in subject.tops and not isinstance(value, type) and id(value) not in self._texts:
                    text = self._texts[id(value)] = f"{module.__name__}.{name}"
                    self.namespace[text] = value
                elif isinstance(value, type | FunctionType):
                    self.bind(module.__name__, name, value)

    def bind(self, module: str, name: str, value: Any) -> str:
        if id(value) in self._texts:
            return self._texts[id(value)]
        alias = name
        # pytest would collect an imported `test_x`.
        if name in self.namespace or name in _LOCALS or hasattr(builtins, name) or name.lower().startswith("test"):
            package, _, last = module.rpartition(".")
            owner = sys.modules[module]
            is_free = self.namespace.get(last, owner) is owner and not hasattr(builtins, last) and last not in _LOCALS
            if self._spells_modules and is_free:
                self._imports[last] = f"from {package} import {last}" if package else f"import {last}"
                text = self._texts[id(value)] = f"{last}.{name}"
                self.namespace |= {last: owner, text: value}
                return text
            alias = f"{last}_{name}"
        while alias in self.namespace or alias.lower().startswith("test"):
            alias = f"the_{alias}"
        self.namespace[alias] = value
        self._imports[alias] = f"from {module} import {name}" + (f" as {alias}" if alias != name else "")
        self._texts[id(value)] = alias
        return alias

    def of(self, value: Any) -> str | None:
        """How a test can name a class or a function, if it can."""
        if id(value) in self._texts:
            return self._texts[id(value)]
        if not is_inspectable(value):
            return None
        # Each test makes its own anew, so they are known by name.
        if isinstance(value, type) and value.__module__ == "builtins" and value.__name__ in self.definitions:
            return value.__name__ if value.__name__ in self.namespace else None
        home, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
        if not isinstance(home, str) or not isinstance(name, str):
            return None
        if home == "builtins":
            return name if getattr(builtins, name, None) is value else None
        outer, _, inner = name.rpartition(".")
        if outer:
            owner = getattr(sys.modules.get(home), outer, None)
            return f"{self.of(owner)}.{inner}" if self.of(owner) and getattr(owner, inner, None) is value else None
        top = home.partition(".")[0].lstrip("_")
        if top in _HELPERS and getattr(sys.modules[top], name, None) is value:
            return f"{top}.{name}"
        return None

    def variable(self, wanted: str) -> str:
        """A name for a local that hides nothing."""
        while wanted in self.namespace or hasattr(builtins, wanted) or not _is_identifier(wanted):
            wanted = f"the_{wanted}" if _is_identifier(f"the_{wanted}") else "subject"
        return wanted

    def defined_for(self, source: str) -> list[str]:
        """The definitions that some source needs, each after those that it needs itself."""
        found: dict[str, None] = {}
        for word in _WORD.findall(_STRING.sub("", source)) if self.definitions else ():
            found |= dict.fromkeys(self.definitions.get(word, ()))
        return list(found)

    def imports(self, source: str) -> list[str]:
        words = set(_WORD.findall(_STRING.sub("", source)))
        for _ in range(2):  # a helper may need another
            bodies = "\n".join(_FUNCTIONS[word] for word in words & _FUNCTIONS.keys())
            words |= {word for word in _WORD.findall(bodies) if word in _HELPERS or word in _FUNCTIONS}
        return sorted(self._imports[word] for word in words if word in self._imports)


def is_wrapper(value: Any) -> bool:
    """A decorator's result that is not a plain function."""
    try:
        return callable(value) and not isinstance(value, type) and "__wrapped__" in vars(value)
    except TypeError:
        return False


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower().strip("_")


def _is_identifier(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
