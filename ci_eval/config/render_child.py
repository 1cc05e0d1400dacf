"""The process that runs users' templates. Jinja's sandbox keeps them from Python, and the kernel limits the rest."""

from __future__ import annotations

import functools
import json
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

MAX_PROMPT_CHARACTERS = 16_000_000
MAX_CPU_SECONDS = 2.0
MAX_MEMORY = 512 * 2**20
# Stands on both sides of a role's name in what Handlebars gives.
ROLE_MARK = "\0role\0"

Dialect = Literal["jinja", "prompty", "handlebars", "strict handlebars"]
Sources = tuple[tuple[str, str], ...]  # (path, text), the main one first
Links = tuple[tuple[tuple[str, str], str], ...]


class _Optional(jinja2.Undefined):
    """Prompty takes what is undefined as empty. It would print a variable's sample in its place, which we must not."""

    def __str__(self) -> str:
        return self._fail_with_undefined_error() if self._undefined_obj is missing and not self._undefined_hint else ""


class _Environment(ImmutableSandboxedEnvironment):
    def __init__(self, sources: Sources, links: Links, dialect: Dialect) -> None:
        texts = dict(sources)
        loader = jinja2.FunctionLoader(lambda path: (texts[path], path, None) if path in texts else None)
        super().__init__(loader=loader, undefined=_Optional if dialect == "prompty" else jinja2.StrictUndefined)
        self._links = dict(links)
        # A prompt that varies could never be replayed from the cache.
        del self.globals["lipsum"], self.filters["random"]
        # Jinja's own is for HTML: it escapes `<`, `'` and other scripts, and sorts keys.
        if dialect == "jinja":
            self.filters["tojson"] = lambda value, indent=None: json.dumps(value, indent=indent, ensure_ascii=False)

    def join_path(self, template: str, parent: str) -> str:
        return self._links.get((parent, template), template)


_environment = functools.lru_cache(maxsize=64)(_Environment)


def _work(sources: Sources, links: Links, variables: Mapping[str, Any] | None, dialect: Dialect) -> Any:
    """The rendered text, or with no variables the names that it may read."""
    environment = _environment(sources, links, dialect)
    if variables is None:
        return [name for _, text in sources for name in meta.find_undeclared_variables(environment.parse(text))]
    if dialect.endswith("handlebars"):
        text = _render_handlebars(sources, links, variables, is_strict=dialect != "handlebars")
    else:
        text = environment.get_template(sources[0][0]).render(variables)
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise ValueError(f"it makes more than {MAX_PROMPT_CHARACTERS:,} characters")
    return text


def _render_handlebars(sources: Sources, links: Links, variables: Mapping[str, Any], *, is_strict: bool) -> str:
    """With Dotprompt's helpers."""
    from dotpromptz_handlebars import Handlebars, HelperFn, HelperOptions

    def as_json(given: list[Any], options: HelperOptions) -> str:
        indent = options.hash.get("indent") or None
        return json.dumps(given[0], indent=indent, separators=None if indent else (",", ":"), ensure_ascii=False)

    def media(given: list[Any], options: HelperOptions) -> str:
        raise ValueError("`media` cannot be sent, as a request here holds text alone")

    helpers: dict[str, HelperFn] = {
        "role": lambda given, _: f"{ROLE_MARK}{given[0]}{ROLE_MARK}",
        "history": lambda *_: f"{ROLE_MARK}model{ROLE_MARK}",  # a case has none, and the model speaks after it
        "section": lambda *_: "",
        "json": as_json,
        "media": media,
        "ifEquals": lambda given, options: options.fn() if given[0] == given[1] else options.inverse(),
        "unlessEquals": lambda given, options: options.inverse() if given[0] == given[1] else options.fn(),
    }
    engine = Handlebars(escape_html=False, strict=is_strict)
    for name, helper in helpers.items():
        engine.register_helper(name, helper)
    for (_, name), path in links:
        engine.register_partial(name, dict(sources)[path])
    return engine.compile(sources[0][1])(variables)


def _explain(error: Exception, sources: Sources, variables: Mapping[str, Any] | None) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in dict(sources)]
    place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else sources[0][0]
    if isinstance(error, jinja2.UndefinedError):
        return f"{place}: {error.message}; the variables here are: {', '.join(sorted(variables or ())) or 'none'}"
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{error.filename or sources[0][0]}:{error.lineno}: not a valid template: {error.message}"
    if isinstance(error, jinja2.TemplateNotFound):
        return f"{place}: there is no template `{error.name}`; check its path"
    cause = f"it needs more than {MAX_MEMORY // 2**20} MiB" if isinstance(error, MemoryError) else error
    return f"{place}: the template failed: {cause}; fix that line"


def main() -> None:
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    with suppress(EOFError):
        while True:
            sources, links, variables, dialect = pickle.load(sys.stdin.buffer)
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # unhandled, so it ends even a loop in C
            try:
                answer = {"value": _work(sources, links, variables, dialect)}
            except Exception as error:  # a template is a small program, and can raise anything
                answer = {"error": _explain(error, sources, variables)}
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.write(json.dumps(answer) + "\n")
            sys.stdout.flush()
