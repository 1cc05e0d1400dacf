"""Validates one part of a user's file, and points at the line when it is wrong."""

from __future__ import annotations

import copy
import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from ci_eval.config.document import Node, read_yaml
from ci_eval.errors import ConfigError

Key = str | int
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Options(BaseModel):
    """The base of everything that users write. A docstring under a field becomes its help in the JSON Schema."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        protected_namespaces=(),
        use_attribute_docstrings=True,
        defer_build=True,
    )


@dataclass(frozen=True)
class OneOf:
    """Annotates text that names an entry of a registry. Unlike a `Literal`, it needs no edit when that grows."""

    names: Callable[[], Collection[str]]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"enum": list(self.names()), **handler(schema)}

    def _check(self, name: str) -> str:
        if name not in self.names():
            raise ValueError(f"`{name}` is unknown; {suggest(name, self.names())}")
        return name


@dataclass(frozen=True)
class Section:
    file: str
    node: Node
    path: tuple[Key, ...] = ()
    parent: Section | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_yaml(cls, data: bytes, file: str) -> Section:
        return cls(file, read_yaml(data, file))

    @classmethod
    def from_value(cls, value: Any, file: str, line: int = 0) -> Section:
        """For values that did not come from YAML: a CSV row, a JSON line, or flags (with no line)."""
        return cls(file, Node(value, line))

    @property
    def value(self) -> Any:
        return self.node.value

    @property
    def top(self) -> Section:
        """The whole file."""
        return self.parent.top if self.parent else self

    def at(self, *keys: Key) -> Section:
        """The part under these keys; where one is missing, None on the line of its parent."""
        section = self
        for key in keys:
            node = _child(section.node, key) or Node(None, section.node.line)
            section = Section(self.file, node, (*section.path, key), section)
        return section

    def error(self, message: str) -> ConfigError:
        place = f"{self.file}:{self.node.line}" if self.node.line else self.file
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path).lstrip(".")
        return ConfigError(f"{place}: {name}: {message}" if name else f"{place}: {message}")

    def choose(self, key: str, choices: Mapping[str, T]) -> T:
        """Look up the implementation that this section names under `key`."""
        name = self.at(key).value
        if name is None:
            raise self.error(f"`{key}` is missing; give one of {', '.join(choices)}")
        if not isinstance(name, str) or name not in choices:
            raise self.at(key).error(f"`{name}` is unknown; {suggest(str(name), choices)}")
        return choices[name]

    def check_version(self, newest: int) -> None:
        """Call this before `parse`, which would complain of a newer format's keys instead."""
        version = self.at("version")
        if isinstance(version.value, int) and version.value > newest:
            raise version.error(f"is {version.value}, and this ci-eval reads up to {newest}; upgrade ci-eval")

    def parse(self, options: type[M]) -> M:
        value = {} if self.value is None else self.value
        try:
            return options.model_validate(value)
        except ValidationError as error:
            problems = error.errors()
        if respelt := self._with_text_as_typed(value, problems):
            try:
                return options.model_validate(respelt)
            except ValidationError as error:
                problems = error.errors()
        # A misspelt key also shows as a missing one, and of a union's complaints the deepest is the apt one.
        worst = max(problems, key=lambda each: (each["type"] == "extra_forbidden", len(self._find(each["loc"]).path)))
        raise self._explain(worst, options)

    def _with_text_as_typed(self, value: Any, problems: list[ErrorDetails]) -> Any:
        """Where text is wanted, `version: 1.10` means "1.10" and `id: 7` means "7"."""
        places = [self._find(each["loc"]) for each in problems if each["type"] == "string_type"]
        places = [place for place in places if isinstance(place.value, int | float) and place.path != self.path]
        if not places:
            return None
        value = copy.deepcopy(value)
        for place in places:
            *parents, last = place.path[len(self.path) :]
            holder = value
            for key in parents:
                holder = holder[key]
            holder[last] = place.node.spelling or str(place.value)
        return value

    def _find(self, location: Sequence[Key]) -> Section:
        # Pydantic puts the names of a union's members among the keys; those are in no file.
        section = self
        for key in location:
            if _child(section.node, key):
                section = section.at(key)
        return section

    def _explain(self, problem: ErrorDetails, options: type[BaseModel]) -> ConfigError:
        place = self._find(problem["loc"])
        key = str(problem["loc"][-1]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            return place.error(f"unknown key; {suggest(key, _valid_keys(options, problem['loc'][:-1]))}")
        if problem["type"] == "missing":
            return place.error(f"`{key}` is missing; add it")
        if problem["type"] == "value_error":
            return place.error(problem["msg"].removeprefix("Value error, "))
        wanted = {
            "model_type": "should be a mapping of keys to values",
            "dict_type": "should be a mapping of keys to values",
            "tuple_type": "should be a list",
        }.get(problem["type"], problem["msg"].removeprefix("Input ").partition(", unable to")[0])
        found = "is empty" if place.value is None else f"is {place.value!r:.80}"
        is_quoted_number = isinstance(place.value, str) and re.fullmatch(r"[1-9]\d*(\.\d+)?|0(\.\d+)?", place.value)
        fix = "; remove the quotes" if is_quoted_number and re.search(r"number$|integer$|be \d+$", wanted) else ""
        return place.error(f"{found}, but {wanted[0].lower()}{wanted[1:]}{fix}")


def suggest(name: str, valid: Iterable[str]) -> str:
    names = list(valid)
    if close := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.6):
        return f"did you mean `{close[0]}`?"
    return f"use one of {', '.join(names)}" if names else "there is none to choose from"


def _child(node: Node, key: Key) -> Node | None:
    is_key = isinstance(node.value, dict) and key in node.value
    is_index = isinstance(node.value, list) and isinstance(key, int) and 0 <= key < len(node.value)
    if not (is_key or is_index):
        return None
    children: Any = node.children
    return children[key] if children else Node(node.value[key], node.line)


def _valid_keys(options: type[BaseModel], location: Sequence[Key]) -> list[str]:
    models = [options]
    for key in location:
        fields = [model.model_fields[key] for model in models if isinstance(key, str) and key in model.model_fields]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return list(dict.fromkeys(field.alias or name for model in models for name, field in model.model_fields.items()))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
