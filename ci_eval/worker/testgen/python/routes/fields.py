"""Learns what a route reads from a request: from its forms and schemas as they validate, and from its source."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ..search.kinds import looked_up_key

_MAX_DEPTH, _MAX_CHOICES = 3, 12
_HEADERS = re.compile(r"\b(headers|META)$")
_DATA = re.compile(r"\b(args|GET|POST|form|values|query_params|params|json|get_json\(.*\)|data|payload|body)$")
_QUERY = re.compile(r"\b(request\.args|GET|query_params)$")


class Field(NamedTuple):
    place: str  # "query", "header", or "data", which goes in the body if the method has one
    path: tuple[str, ...]  # its name, after those of the objects that it is nested in
    kind: str = ""  # whatever words describe it, such as the names of its class and its validators
    choices: tuple[Any, ...] = ()
    required: bool = False


class ValidationWatcher:
    """For good, so only in a fork."""

    def __init__(self) -> None:
        self.fields: list[Field] = []
        self.complaints = ""  # in which the names of the rejected fields stand
        self.saw_form = False
        self._watch("wtforms.form", "BaseForm", "validate", lambda form: _declared(form._fields), is_form=True)
        self._watch("django.forms.forms", "BaseForm", "full_clean", _of_bound_form, is_form=True)
        self._watch("marshmallow.schema", "Schema", "_do_load", lambda schema: _declared(schema.load_fields))
        self._watch("rest_framework.serializers", "Serializer", "run_validation", lambda it: _declared(it.fields))
        self._watch("pydantic.main", "BaseModel", "model_validate", _of_pydantic_model)

    @property
    def is_valid(self) -> bool:
        return not self.complaints.strip(" []")

    def start(self) -> None:
        self.fields, self.complaints, self.saw_form = [], "", False

    def _watch(
        self, module: str, cls: str, method: str, describe: Callable[[Any], Iterator[Field]], *, is_form: bool = False
    ) -> None:
        owner = getattr(sys.modules.get(module), cls, None)
        if owner is None or (member := vars(owner).get(method)) is None:
            return
        real = getattr(member, "__func__", member)

        def watched(validator: Any, *arguments: Any, **keywords: Any) -> Any:
            try:
                return real(validator, *arguments, **keywords)
            except Exception as error:
                self.complaints += f" {error}"
                raise
            finally:
                # A schema that is given an object, and not data, is making the response.
                is_of_request = is_form or not arguments or isinstance(arguments[0], Mapping)
                with suppress(Exception):
                    self.fields += (found := list(describe(validator)) if is_of_request else [])
                    self.saw_form = self.saw_form or (is_form and bool(found))
                    self.complaints += f" {list(validator.errors)}" if is_form else ""

        setattr(owner, method, classmethod(watched) if isinstance(member, classmethod) else watched)


def _of_bound_form(form: Any) -> Iterator[Field]:
    return _declared(form.fields if form.is_bound else {})


def _declared(fields: Mapping[str, Any], outer: tuple[str, ...] = ()) -> Iterator[Field]:
    """The libraries name these things alike."""
    for name, field in fields.items():
        path, validators = (*outer, getattr(field, "data_key", None) or name), getattr(field, "validators", ())
        if getattr(field, "read_only", False) or "csrf" in name:
            continue
        inner = getattr(getattr(field, "schema", None), "load_fields", None) or getattr(field, "fields", None)
        if isinstance(inner, Mapping) and len(path) < _MAX_DEPTH:
            yield from _declared(inner, path)
            continue
        listed = next(filter(None, (getattr(each, "choices", None) for each in (field, *validators))), ())
        choices = (each[0] if isinstance(each, list | tuple) else each for each in islice(listed, _MAX_CHOICES))
        choices = (getattr(each, "value", each) for each in choices)  # of a row, or of an enum's member
        kind = " ".join(type(each).__name__ for each in (field, *validators)).lower()
        plain = tuple(each for each in choices if type(each) in (str, int) and each != "")
        yield Field("data", path, kind, plain, bool(getattr(field, "required", "required" in kind)))


def _of_pydantic_model(model: Any) -> Iterator[Field]:
    # Django Ninja validates each part of a request as a model, and wraps a lone body in one more.
    source = getattr(model, "__ninja_param_source__", "body")
    start = int(bool(getattr(model, "__read_from_single_attr__", None)))
    if source != "path" and not model.__name__.startswith("NinjaResponse"):
        schema = model.model_json_schema()
        for field in from_json_schema(schema, schema, source if source in ("query", "header") else "data"):
            yield field._replace(path=field.path[start:] or field.path)


def from_json_schema(
    schema: Mapping[str, Any], root: Mapping[str, Any], place: str, path: tuple[str, ...] = (), required: bool = True
) -> Iterator[Field]:
    for _ in range(_MAX_DEPTH):
        schema = next((each for key in ("anyOf", "allOf", "oneOf") for each in schema.get(key, ())), schema)
        if reference := schema.get("$ref"):
            schema = root
            for step in reference.split("/")[1:]:
                schema = schema[step]
    if "properties" in schema and len(path) < _MAX_DEPTH:
        for name, inner in schema["properties"].items():
            yield from from_json_schema(inner, root, place, (*path, name), name in schema.get("required", ()))
    elif path:
        limits = [schema[key] for key in ("minimum", "maximum") if key in schema]
        listed = (*schema.get("enum", ()), *schema.get("examples", ()), *limits)
        choices = tuple(each for each in listed if type(each) in (str, int, float))[:_MAX_CHOICES]
        yield Field(place, path, f"{schema.get('type', '')} {schema.get('format', '')}", choices, required)


def looked_up_in(function: ast.AST) -> Iterator[Field]:
    """The keys that it reads from a request's query, body or headers."""
    for node in ast.walk(function):
        found = None if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) else looked_up_key(node)
        if found and re.fullmatch(r"[\w-]+", name := found[1]):
            text = ast.unparse(found[0])
            if _HEADERS.search(text) and "request" in text:
                header = name.removeprefix("HTTP_").replace("_", "-").title()
                yield from [Field("header", (header,))] * (header != "Authorization")  # which credentials fill
            elif _DATA.search(text):
                place = "query" if _QUERY.search(text) else "data"
                yield Field(place, (name,), required=isinstance(node, ast.Subscript))
