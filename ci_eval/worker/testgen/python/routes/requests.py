"""A request as the search varies it, and as the call of a test client."""

from __future__ import annotations

import ast
import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from ..search.expressions import write_literal
from .route_table import PLACEHOLDER, Route

# A place, as in `Field`, or "path"; and the names that lead to a value there.
Slot = tuple[str, tuple[str, ...]]


class Credentials(NamedTuple):
    headers: str = ""  # the source of a dictionary
    login: tuple[str, str] | None = None  # for basic authentication


class Request(NamedTuple):
    route: Route
    values: Mapping[Slot, str]  # as source text, which may name what the test has made
    credentials: Credentials
    is_form: bool


def write_request(request: Request, client: str, dialect: str) -> str:
    method, credentials = request.route.method, request.credentials
    has_body = method not in ("get", "delete")
    places: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "data": {}, "header": {}}
    for (place, path), value in request.values.items():
        holder = places["query" if place == "data" and not has_body else place]
        for name in path[:-1] if place == "data" and has_body else ():
            holder = inner if isinstance(inner := holder.setdefault(name, {}), dict) else {}
        holder[path[-1]] = _as_text(value) if place == "header" else value
    arguments, is_django = [_write_url(request.route.path, places["path"], places["query"])], dialect not in _BODIES
    if has_body and places["data"]:
        body = _write_dict(places["data"])
        if request.is_form and (method == "post" or dialect != "django"):
            arguments.append(body if is_django else f"data={body}")
        else:
            arguments.append(_BODIES.get(dialect, _DJANGO_BODIES.get(dialect, "")).format(body))
    if credentials.login and is_django:
        encoded = base64.b64encode(":".join(credentials.login).encode()).decode()
        places["header"]["Authorization"] = f'"Basic {encoded}"'
    elif credentials.login:
        arguments.append(f"auth=({', '.join(map(write_literal, credentials.login))})")
    if headers := [each for each in (credentials.headers, places["header"] and _write_dict(places["header"])) if each]:
        arguments.append(f"headers={' | '.join(headers)}")
    return f"{client}.{method}({', '.join(arguments)})"


_BODIES = {"flask": "json={}", "httpx": "json={}"}
_DJANGO_BODIES = {"django": '{}, content_type="application/json"', "rest_framework": '{}, format="json"'}


def _write_url(template: str, parts: Mapping[str, str], query: Mapping[str, str]) -> str:
    url = PLACEHOLDER.sub(lambda found: _in_url(parts[found[2]]), quote(template, safe="/<>:()=,' "))
    url += "?" * bool(query) + "&".join(f"{quote(name)}={_in_url(value)}" for name, value in query.items())
    return "f" * ("{" in url) + write_literal(url)


def _in_url(source: str) -> str:
    with suppress(ValueError):
        value = ast.literal_eval(source)
        return quote(str(value[0] if isinstance(value, list) and value else value), safe="@")
    return f"{{{source[4:-1] if source.startswith('str(') else source}}}"


def _as_text(source: str) -> str:
    with suppress(ValueError):
        return write_literal(str(ast.literal_eval(source)))
    return source


def _write_dict(items: Mapping[str, Any]) -> str:
    pairs = ((write_literal(key), _write_dict(each) if isinstance(each, dict) else each) for key, each in items.items())
    return "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"
