"""Lists the routes of the application behind a test client."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .fields import Field, from_json_schema

PLACEHOLDER = re.compile(r"<(?:(\w+)[^:>]*:)?(\w+)>")
_METHODS = ("get", "post", "put", "patch", "delete")
_CLIENTS = {"APIClient": "rest_framework", "Client": "django", "FlaskClient": "flask"}


class Route(NamedTuple):
    method: str
    path: str  # with placeholders such as `<int:id>`
    fields: tuple[Field, ...] = ()  # those that are declared
    takes_form: bool = False


def dialect_of(client: object) -> str:
    """Which library's arguments it takes; empty if it is no test client."""
    for cls in type(client).__mro__:
        library = cls.__module__.partition(".")[0]
        if library.startswith("httpx") and cls.__name__.endswith("Client"):
            return "httpx"
        if _CLIENTS.get(cls.__name__) == library:
            return library
    return ""


def routes_behind(client: Any) -> list[Route]:
    dialect = dialect_of(client)
    if dialect == "flask":
        rules = [each for each in client.application.url_map.iter_rules() if not each.endpoint.endswith("static")]
        return [Route(method, each.rule) for each in rules for method in _METHODS if method.upper() in each.methods]
    if dialect == "httpx":
        return list(_from_openapi((getattr(client, "app", None) or client._transport.app).openapi()))
    return list(dict.fromkeys(_from_django(importlib.import_module("django.urls").get_resolver().url_patterns, "/")))


def _from_openapi(document: Any) -> Iterator[Route]:
    for path, operations in document["paths"].items():
        for method, operation in ((name, each) for name, each in operations.items() if name in _METHODS):
            fields, template = list[Field](), path
            for each in operation.get("parameters", ()):
                name, schema = each["name"], each.get("schema", {})
                if each["in"] == "path":
                    kind = schema.get("format") or schema.get("type", "string")
                    template = template.replace(f"{{{name}}}", f"<{kind.replace('-', '')}:{name}>")
                elif each["in"] != "cookie":
                    fields += from_json_schema(schema, document, each["in"], (name,), each.get("required", False))
            bodies = operation.get("requestBody", {}).get("content", {})
            for body in list(bodies.values())[:1]:
                fields += from_json_schema(body.get("schema", {}), document, "data")
            yield Route(method, template, tuple(fields), any("form" in each for each in bodies))


def _from_django(patterns: Any, prefix: str) -> Iterator[Route]:
    for each in patterns:
        piece = str(each.pattern)
        if type(each.pattern).__name__ == "RegexPattern":
            piece = re.sub(r"\(\?P<(\w+)>((?:[^()]|\([^()]*\))*)\)", _as_placeholder, piece)
            piece = re.sub(r"^\^|\$$|\\Z$|\\|\?", "", piece)
        if hasattr(each, "url_patterns"):
            if each.app_name not in ("admin", "djdt"):  # thousands of requests to code that is not the project's
                yield from _from_django(each.url_patterns, prefix + piece)
        elif "format>" not in piece:
            yield from (Route(method, prefix + piece, takes_form=True) for method in _methods_of(each.callback))


def _as_placeholder(group: re.Match[str]) -> str:
    return f"<int:{group[1]}>" if re.fullmatch(r"(\\d|\[0-9\])[+{].*", group[2]) else f"<{group[1]}>"


def _methods_of(view: Any) -> list[str]:
    cls = getattr(view, "view_class", None)
    # Django's views of forms take a PUT, and then see no data.
    own = (name for name in dir(cls) if name != "put" or not cls.put.__module__.startswith("django.views"))  # type: ignore[union-attr]
    handlers = getattr(view, "actions", None) or list(own)
    return [method for method in _METHODS if method in handlers] or _methods_named_by(inspect.unwrap(view))


def _methods_named_by(function: Any) -> list[str]:
    """It takes any, but tells the rare ones apart only if it names them, or is a library's and hands them on."""
    with suppress(OSError, TypeError):
        if "-packages" not in inspect.getfile(function):
            source = inspect.getsource(function)
            return [method for method in _METHODS if method in ("get", "post") or method.upper() in source]
    return list(_METHODS)
