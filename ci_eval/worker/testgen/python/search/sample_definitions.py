"""Small functions and classes for a test to define and hand to a decorator, a serialiser or a base class."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from functools import partial

from ..limits import attempt, from_child
from .api import Api

_FUNCTIONS = (
    'def scale(value: int, factor: int = 2) -> int:\n    """Multiplies."""\n    return value * factor',
    "def count_up(stop=3):\n    yield from range(stop)",
    'def always_fail(*args, **kwargs):\n    raise ValueError("no")',
    "async def echo_later(value=1):\n    return value",
)
_CLASSES = (
    'class Colour(enum.Enum):\n    RED = "red"\n    BLUE = "blue"',
    'class Pair(typing.NamedTuple):\n    left: int\n    right: str = "a"',
    "class Account:\n    limit = 3\n\n    def __init__(self, name: str = 'a'):\n        self.name = name\n\n"
    "    def greet(self):\n        return self.name",
    "@dataclasses.dataclass\nclass Point:\n    x: int\n    y: float = 0.0",
)
# Each is the body of a dataclass. A serialiser has a branch for each kind of field.
_FIELDS = {
    "Plain": ("name: str", "count: int = 1", "ready: bool = False"),
    "Optional": ("note: typing.Optional[str]", "either: typing.Union[int, str] = 0", "anything: typing.Any = None"),
    "Listed": ("items: typing.List[int]", "table: typing.Dict[str, int] = dataclasses.field(default_factory=dict)"),
    "Grouped": ("pair: typing.Tuple[int, str]", "tags: typing.Set[int]"),
    "Nested": ("point: Point", "others: typing.List[Point]", "spare: typing.Optional[Point] = None"),
    "Typed": ("colour: Colour", "price: decimal.Decimal", "key: uuid.UUID", "at: datetime.datetime"),
}
_READS_FIELDS = re.compile(r"\b(is_dataclass|fields\(|__dataclass_fields__|get_type_hints|__annotations__)")
_CLASS_PARAMETER = re.compile(r"_?(cls|klass|class_)")
_MAX_WAYS = 3
_SECONDS = 2


class SampleDefinitions:
    def __init__(self, api: Api) -> None:
        """Adds them to `api`, and with them the constructors and methods of the dataclasses that the docs define."""
        self._api = api
        shown = [name for name, texts in api.names.definitions.items() if "@dataclasses.dataclass" in texts[-1]]
        self.functions = list(map(self._define, _FUNCTIONS))
        plain = list(map(self._define, _CLASSES))
        reads_fields = any(_READS_FIELDS.search(file.source) for file in api.subject.files)
        made = [*plain, *shown, *map(self._define, [*self._subclasses(), *(self._records() if reads_fields else ())])]
        # Defining them runs the project's code, so a fork sees it end well first.
        sound = list(from_child(partial(self._sound, made)))
        for name in sound:
            api.add_defined_class(name, self._build(name))
        self.classes = [name for name in sound if name in api.entries]

    def _define(self, text: str) -> str:
        names = self._api.names
        wanted = name = str(re.findall(r"^(?:class|def|async def) (\w+)", text, re.MULTILINE)[0])
        while name in names.namespace or name in names.definitions:
            name = f"Sample{name}" if name[0].isupper() else f"sample_{name}"
        text = re.sub(rf"\b{wanted}\b", name, text, count=1)
        names.definitions[name] = (*names.defined_for(text), text)
        return name

    def _build(self, name: str) -> type:
        scope = dict(self._api.names.namespace)
        exec(compile("\n".join(self._api.names.definitions[name]), "<test>", "exec", dont_inherit=True), scope)
        built: type = scope[name]
        return built

    def _sound(self, names: list[str]) -> Iterator[str]:
        self._api.subject.guard.mode = "call"
        for name in names:
            if not attempt(lambda: self._build(name).__mro__, _SECONDS):  # noqa: B023
                yield name

    def _own(self) -> dict[str, object]:
        names, subject = self._api.names, self._api.subject
        own = ((name, each) for name, each in names.namespace.items() if not inspect.ismodule(each))
        return {name: each for name, each in own if getattr(each, "__module__", "") in subject.names and name[0] != "_"}

    def _subclasses(self) -> Iterator[str]:
        """Of each abstract class that the project leaves to its users."""
        for name, cls in self._own().items():
            if isinstance(cls, type) and inspect.isabstract(cls) and not self._api.makers.get(name):
                methods = sorted(cls.__abstractmethods__)  # type: ignore[attr-defined]
                body = "\n\n".join(f"    def {each}(self, *args, **kwargs):\n        return 1" for each in methods)
                yield f"class Concrete{cls.__name__}({name}):\n{body}"

    def _records(self) -> Iterator[str]:
        """Dataclasses: plain, under each of the project's class decorators, and with each of its mixins."""
        ways = []
        for name, value in self._own().items():
            entry = self._api.entries.get(name)
            if isinstance(value, type):
                if "mixin" in name.lower() and value.__init__ is object.__init__:  # type: ignore[misc]
                    ways.append(("", f"({name})"))
            elif entry and entry.parameters and _CLASS_PARAMETER.fullmatch(entry.parameters[0].name):
                ways += [(f"@{name}\n", "")] * all(each.optional for each in entry.parameters[1:])
        for decorator, base in [("", ""), *ways[:_MAX_WAYS]]:
            for label, fields in _FIELDS.items():
                body = "\n".join(f"    {each}" for each in fields)
                yield f"{decorator}@dataclasses.dataclass\nclass {label}Record{base}:\n{body}"
